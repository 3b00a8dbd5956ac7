//! Staging tree to `.deb` files, from top to bottom; each stage has a file of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::{Architecture, Artifact};

use crate::baseline::Baseline;
use crate::draft::Draft;
use crate::identity::Identity;
use crate::request::Request;
use crate::staged::Staged;
use crate::{archive, depends, docs, ld_conf, runtime, series, split, strip, symbols};

pub struct Packed {
    pub packages: Vec<Artifact>,
    pub warnings: Vec<String>,
}

/// Packages whose names and files are settled. Those tell which release is their baseline.
pub struct Packing<'a> {
    request: &'a Request<'a>,
    architecture: &'static Architecture,
    drafts: Vec<Draft>,
    warnings: Vec<String>,
}

impl<'a> Packing<'a> {
    pub fn new(request: &'a Request) -> Result<Self> {
        let mut warnings = Vec::new();
        refuse_output_in_staging(request)?;
        let staged = Staged::read(request, &mut warnings)?;
        split::check_file_names(&staged.tree)?;
        let (architecture, named, outward) =
            (staged.architecture, staged.named.clone(), staged.outward.clone());
        let mut drafts = split::split(request, staged, &mut warnings)?;
        series::rename(request, &mut drafts)?;
        ld_conf::configure(request, &mut drafts, architecture, &mut warnings)?;
        depends::add(request, &mut drafts, architecture, &mut warnings)?;
        runtime::add(request, &mut drafts, &named, &outward, &mut warnings)?;
        series::relate(&mut drafts);
        Ok(Self { request, architecture, drafts, warnings })
    }

    pub fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        for draft in &self.drafts {
            identity.add(&draft.name, draft.architecture_name(), &symbols::shlibs_file(draft));
        }
        identity
    }

    /// What these packages take over from those of the release before.
    pub fn baseline(&self, debs: &[PathBuf]) -> Result<Baseline> {
        Baseline::new(debs, &self.drafts)
    }

    pub fn write(self, baseline: &Baseline) -> Result<Packed> {
        let Self { request, architecture, mut drafts, mut warnings } = self;
        docs::add(request, &baseline.changelog, &mut drafts, &mut warnings)?;
        debwright_base::fs::create_dir(request.out, 0o755)?;
        // Beside the result, because /tmp may be memory and a rename cannot leave its file system.
        let work = tempfile::Builder::new()
            .prefix(debwright_base::fs::TEMP_PREFIX)
            .tempdir_in(request.out)
            .with_context(|| format!("cannot write to {}", request.out.display()))?;
        if request.config.strips() {
            strip::strip(request, &mut drafts, architecture, work.path(), &mut warnings)?;
        }
        split::check_distinct(&drafts)?;
        let written = archive::write_all(request, &drafts, baseline, work.path())?;
        request.stop.check()?;
        Ok(Packed { packages: deliver(written, request.out)?, warnings })
    }
}

fn refuse_output_in_staging(request: &Request) -> Result<()> {
    let out = request.out.ancestors().find_map(|directory| directory.canonicalize().ok());
    let inside =
        out.zip(request.staging.canonicalize().ok()).is_some_and(|(a, b)| a.starts_with(b));
    ensure!(
        !inside,
        Diagnostic::usage(format!(
            "the output directory {} lies in the staging tree; choose one outside it",
            request.out.display()
        ))
    );
    Ok(())
}

/// Gives every package its name in `out`, or none.
fn deliver(written: Vec<archive::Written>, out: &Path) -> Result<Vec<Artifact>> {
    // The one obstacle that can be seen before an older file has been replaced.
    for (_, artifact) in &written {
        let path = artifact.path.display();
        ensure!(!artifact.path.is_dir(), "cannot write {path}: a directory has that name");
    }
    let mut delivered: Vec<Artifact> = Vec::new();
    let renamed = written.into_iter().try_for_each(|(file, artifact)| {
        let context = || format!("cannot write {}", artifact.path.display());
        file.persist(&artifact.path).map_err(|it| it.error).with_context(context)?;
        delivered.push(artifact);
        Ok(())
    });
    let sync = || {
        debwright_base::fs::sync_dir(out)
            .with_context(|| format!("cannot write to {}", out.display()))
    };
    if let Err(error) = renamed.and_then(|()| sync()) {
        for artifact in delivered {
            let _ = std::fs::remove_file(artifact.path);
        }
        let _ = sync();
        return Err(error);
    }
    Ok(delivered)
}
