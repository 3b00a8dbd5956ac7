//! Takes over the packages that the project's own tools have made.
//!
//! Their files and scripts stay as they are. Only the `control` file may change.

use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_model::config::package::Packager;
use debwright_model::version::{Relation, Version};
use debwright_model::{Architecture, Artifact, PackageInfo};
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::parts::Part;
use itertools::Itertools;
use tempfile::NamedTempFile;

use crate::archive::{self, Written};
use crate::baseline::Baseline;
use crate::identity::Identity;
use crate::pack::{Packed, move_into_place, work_directory};
use crate::package_file::PackageFile;
use crate::paragraph::{ABI_BREAKS, ABI_SINCE, EXTERNAL, Paragraph};
use crate::request::Request;
use crate::unpack::Unpacking;
use crate::{abi_break, docs};

const RELATION_FIELDS: [&str; 8] = [
    "Pre-Depends",
    "Depends",
    "Recommends",
    "Suggests",
    "Provides",
    "Replaces",
    "Breaks",
    "Conflicts",
];

/// The packages that a build has left in its staging directory.
pub struct OwnPackages<'a> {
    request: &'a Request<'a>,
    packages: Vec<PackageFile>,
}

impl<'a> OwnPackages<'a> {
    /// Opens the packages, and checks that they belong to this release and this target.
    pub fn new(request: &'a Request) -> Result<Self> {
        let mut packages = Vec::new();
        for entry in std::fs::read_dir(request.staging)? {
            let entry = entry?;
            // A link could lead to any file of this machine.
            ensure!(entry.file_type()?.is_file(), "{:?} is not a package", entry.file_name());
            let package = PackageFile::open(&entry.path())?;
            check(request, &package)?;
            packages.push(package);
        }
        ensure!(!packages.is_empty(), "the project's packaging has made no package");
        packages.sort_by_cached_key(|package| (package.kind, package.name.clone()));
        if let Some(name) = packages.iter().map(|package| &package.name).duplicates().next() {
            anyhow::bail!("the project's packaging has made two packages named {name}");
        }
        Ok(Self { request, packages })
    }

    /// Returns the names and the SONAMEs of the packages.
    pub fn identity(&self) -> Identity {
        let mut identity = Identity::default();
        for package in &self.packages {
            identity.add_package(package);
        }
        identity
    }

    /// Writes the packages to the output directory.
    pub fn write(&self, baseline: &Baseline) -> Result<Packed> {
        let request = self.request;
        let work = work_directory(request)?;
        let mut written = Vec::new();
        for package in &self.packages {
            request.stop.check()?;
            let control = self.control(package, baseline, work.path())?;
            written.push(self.write_package(package, &control, work.path())?);
        }
        let mut transitional: Vec<_> = baseline.transitional_drafts().collect();
        if !transitional.is_empty() {
            docs::add(request, "", &mut transitional, &mut Vec::new())?;
            written.extend(archive::write_all(request, &transitional, baseline, work.path())?);
        }
        Ok(Packed { packages: move_into_place(written, request.out)?, warnings: Vec::new() })
    }

    /// Returns the package's version in this release. `debian/rules` may have set another epoch.
    fn version_of(&self, package: &PackageFile) -> Version {
        match self.request.config.from {
            Packager::Debian => package.version.clone(),
            _ => self.request.version.clone(),
        }
    }

    /// Returns the package's control data, with the release's version and debwright's additions.
    fn control(
        &self,
        package: &PackageFile,
        baseline: &Baseline,
        work: &Path,
    ) -> Result<Paragraph> {
        let request = self.request;
        let mut control = package.deb.control.clone();
        if request.config.from == Packager::CPack {
            self.set_version(&mut control);
        }
        if let Some(upgrade) = baseline.upgrades.get(&package.name) {
            control.extend("Depends", &upgrade.depends);
            control.extend("Provides", &upgrade.provides);
            control.extend("Replaces", &upgrade.replaces);
            control.extend("Conflicts", &upgrade.conflicts);
            control.extend("Breaks", &upgrade.abi_break.breaks);
            control.extend(ABI_BREAKS, &upgrade.abi_break.breaks);
            if let Some(since) = &upgrade.abi_break.since {
                control.set(ABI_SINCE, since.to_string());
            }
        }
        if package.architecture != "all" {
            let depends = package.depends.iter().map(ToString::to_string).collect_vec();
            control
                .extend("Breaks", &abi_break::older_dependencies(&depends, request.dependencies));
        }
        if !request.config.external.is_empty() {
            let external = self.external_libraries(package, work)?;
            if !external.is_empty() {
                control.set(EXTERNAL, external);
            }
        }
        Ok(control)
    }

    /// Replaces CPack's version, which a project may fix in many ways. The relations between the
    /// release's packages follow.
    fn set_version(&self, control: &mut Paragraph) {
        let version = self.request.version;
        control.set("Version", version.to_string());
        let rewrite = |alternative: &str| {
            let mut relation = Relation::lenient(alternative);
            let sibling = self.packages.iter().find(|package| package.name == relation.name());
            let old = sibling.map(|package| package.version.upstream());
            match &mut relation.bound {
                Some((_, bound)) if Some(bound.upstream()) == old => *bound = version.clone(),
                _ => return alternative.trim().to_owned(),
            }
            relation.to_string()
        };
        for field in RELATION_FIELDS {
            let fields = [field];
            let mut entries =
                control.entries(&fields).map(|entry| entry.split('|').map(rewrite).join(" | "));
            let value = entries.join(", ");
            drop(entries);
            if !value.is_empty() {
                control.set(field, value);
            }
        }
    }

    /// Returns the SONAMEs of `package.external` that the package's files link.
    fn external_libraries(&self, package: &PackageFile, work: &Path) -> Result<String> {
        let directory = tempfile::tempdir_in(work)?;
        let mut tree = Unpacking { directory: directory.path().into(), ..Unpacking::default() };
        tree.add_package(package, 0, self.request.stop)?;
        let may_be_code =
            |path: &&PathBuf| Part::of(path).is_some() || tree.modes[*path] & 0o111 != 0;
        let linked = tree.files.keys().filter(may_be_code).flat_map(|path| {
            let elf = Elf::read_with(&tree.directory.join(path), Symbols::None);
            elf.ok().flatten().unwrap_or_default().needed
        });
        Ok(linked
            .filter(|soname| self.request.config.is_external(soname))
            .sorted()
            .dedup()
            .join(" "))
    }

    fn write_package(
        &self,
        package: &PackageFile,
        control: &Paragraph,
        work: &Path,
    ) -> Result<Written> {
        let file = NamedTempFile::new_in(work)?;
        let mut output = BufWriter::new(file.as_file());
        package
            .deb
            .copy_with_control(control, &mut output)
            .with_context(|| format!("cannot copy the package {}", package.name))?;
        output.flush()?;
        drop(output);
        file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
        file.as_file().sync_all()?;

        let PackageInfo { name, architecture, .. } = package.info();
        let version = self.version_of(package);
        let extension = if control.get("Package-Type") == Some("ddeb") { "ddeb" } else { "deb" };
        let file_name = format!("{name}_{}_{architecture}.{extension}", version.without_epoch());
        let artifact = Artifact {
            kind: package.kind,
            name: name.clone(),
            architecture: architecture.clone(),
            path: self.request.out.join(file_name),
            sha256: fs::sha256(file.path())?,
            size: file.as_file().metadata()?.len(),
            version: Some(version),
            distribution: self.request.target.distribution().cloned(),
        };
        Ok((file.into_temp_path(), artifact))
    }
}

/// Fails unless the package has the target's architecture, and a version that debwright controls.
fn check(request: &Request, package: &PackageFile) -> Result<()> {
    let PackageInfo { name, version, architecture, .. } = package.info();
    let expected = request.target.architecture().unwrap_or(Architecture::host()).name;
    ensure!(
        architecture == expected || architecture == "all",
        Diagnostic::new(format!("the package {name} is for {architecture}, not for {expected}"))
            .hint("do not set the architecture in the project's packaging")
    );
    ensure!(
        request.config.from != Packager::Debian
            || version.without_epoch() == request.version.without_epoch(),
        Diagnostic::new(format!(
            "the package {name} has the version {version}, not {}",
            request.version
        ))
        .hint("make debian/rules take the version from debian/changelog")
    );
    Ok(())
}
