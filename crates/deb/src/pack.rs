//! Turns a staging tree into `.deb` files. This module runs the stages in order, and each stage has
//! a module of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_model::{Architecture, Artifact};
use tempfile::TempDir;

use crate::baseline::Baseline;
use crate::draft::Draft;
use crate::identity::Identity;
use crate::request::Request;
use crate::staged::Staged;
use crate::{archive, depends, docs, integration, ld_conf, runtime, series, split, strip, symbols};

/// The result of packaging.
pub struct Packed {
    pub packages: Vec<Artifact>,
    pub warnings: Vec<String>,
}

/// Packages whose names and files have been decided, but which have not been written.
///
/// Packaging pauses here because the names determine which release is the baseline.
pub struct Packing<'a> {
    request: &'a Request<'a>,
    architecture: &'static Architecture,
    drafts: Vec<Draft>,
    warnings: Vec<String>,
}

impl<'a> Packing<'a> {
    /// Reads the staging tree, splits it into packages and finds their dependencies.
    pub fn new(request: &'a Request) -> Result<Self> {
        let mut warnings = Vec::new();
        refuse_output_in_staging(request)?;
        let staged = Staged::read(request, &mut warnings)?;
        for tree in staged.modules.iter().map(|(_, files)| files).chain([&staged.tree]) {
            split::check_file_names(tree)?;
        }
        let architecture = staged.architecture;
        let internal_references = staged.internal_references.clone();
        let external_references = staged.external_references.clone();

        let capabilities = integration::capabilities(request, &staged)?;
        let mut drafts = split::split(request, staged, &mut warnings)?;
        series::rename(request, &mut drafts)?;
        ld_conf::configure(request, &mut drafts, architecture, &mut warnings)?;
        depends::add(request, &mut drafts, architecture, &mut warnings)?;
        runtime::add(
            request,
            &mut drafts,
            &internal_references,
            &external_references,
            &mut warnings,
        )?;
        integration::add(&mut drafts, &capabilities, &mut warnings)?;
        series::relate(&mut drafts);
        Ok(Self { request, architecture, drafts, warnings })
    }

    /// Returns the names and the SONAMEs that the packages will have.
    pub fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        for draft in &self.drafts {
            identity.add(&draft.name, draft.architecture_name(), &symbols::shlibs_file(draft));
        }
        identity
    }

    /// Computes what these packages inherit from `debs`, the packages of the previous release.
    pub fn baseline(&self, debs: &[PathBuf]) -> Result<Baseline> {
        Baseline::new(debs, &self.drafts)
    }

    /// Adds the documents, strips the binaries and writes the packages to the output directory.
    pub fn write(self, baseline: &Baseline) -> Result<Packed> {
        let Self { request, architecture, mut drafts, mut warnings } = self;
        for draft in &mut drafts {
            baseline.carry_over_into(draft, &mut warnings);
        }
        drafts.extend(baseline.transitional_drafts());
        docs::add(request, &baseline.changelog, &mut drafts, &mut warnings)?;

        let work = work_directory(request)?;
        if request.config.strips() {
            strip::strip(request, &mut drafts, architecture, work.path(), &mut warnings)?;
        }
        split::check_distinct(&drafts)?;
        let written = archive::write_all(request, &drafts, baseline, work.path())?;
        request.stop.check()?;
        Ok(Packed { packages: move_into_place(written, request.out)?, warnings })
    }
}

/// Creates the directory for unfinished files. It is inside the output directory, because /tmp may
/// be in memory and a rename cannot cross file systems.
pub(crate) fn work_directory(request: &Request) -> Result<TempDir> {
    fs::create_dir(request.out, 0o755)?;
    tempfile::Builder::new()
        .prefix(fs::TEMP_PREFIX)
        .tempdir_in(request.out)
        .with_context(|| format!("cannot write to {}", request.out.display()))
}

fn refuse_output_in_staging(request: &Request) -> Result<()> {
    let out = request.out.ancestors().find_map(|directory| directory.canonicalize().ok());
    let staging = request.staging.canonicalize().ok();
    let inside = out.zip(staging).is_some_and(|(out, staging)| out.starts_with(staging));
    ensure!(
        !inside,
        Diagnostic::usage(format!(
            "the output directory {} is inside the staging tree",
            request.out.display()
        ))
        .hint("choose a directory outside the staging tree")
    );
    Ok(())
}

/// Renames the packages to their final names in `out`. On a failure, none of them is left there.
pub(crate) fn move_into_place(written: Vec<archive::Written>, out: &Path) -> Result<Vec<Artifact>> {
    // This is the only obstacle that can be detected before an older file has been replaced.
    for (_, artifact) in &written {
        let path = artifact.path.display();
        ensure!(!artifact.path.is_dir(), "cannot write {path}: a directory has that name");
    }

    let mut moved: Vec<Artifact> = Vec::new();
    let renamed = written.into_iter().try_for_each(|(file, artifact)| {
        let context = || format!("cannot write {}", artifact.path.display());
        file.persist(&artifact.path).map_err(|failure| failure.error).with_context(context)?;
        moved.push(artifact);
        Ok(())
    });
    let sync = || fs::sync_dir(out).with_context(|| format!("cannot write to {}", out.display()));
    if let Err(error) = renamed.and_then(|()| sync()) {
        for artifact in moved {
            let _ = std::fs::remove_file(artifact.path);
        }
        let _ = sync();
        return Err(error);
    }
    Ok(moved)
}
