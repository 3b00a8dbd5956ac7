//! Checks that one distribution's packages for several architectures can be installed together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_base::text::join_truncated;
use debwright_deb::PackageFile;
use debwright_model::{Artifact, Check, CheckStatus, TargetName};

use super::wording::installed_path;

/// A digest of each file's content or of each link's target.
type FileDigests = BTreeMap<PathBuf, Vec<u8>>;

/// The first package with a given name. The other targets' packages are compared with it.
struct FirstPackage<'a> {
    target: &'a TargetName,
    package: &'a Artifact,
    /// The digests are computed on first use.
    digests: Option<FileDigests>,
}

/// Returns the `architectures` check.
///
/// dpkg lets two `Multi-Arch: same` packages share a file only if it is identical in both. A
/// repository can contain only one `all` package with a given name.
pub fn install_together(targets: &[(&TargetName, &[Artifact])], stop: &Stop) -> Result<Check> {
    let mut first_by_name = BTreeMap::<&str, FirstPackage>::new();
    let mut faults = Vec::new();
    for &(target, packages) in targets {
        for package in packages {
            if let Some(first) = first_by_name.get_mut(package.name.as_str()) {
                faults.extend(first.compare(target, package, stop)?);
            } else {
                let first = FirstPackage { target, package, digests: None };
                first_by_name.insert(&package.name, first);
            }
        }
    }

    if faults.is_empty() {
        let detail = "the files that architectures share are the same";
        return Ok(Check::new("architectures", CheckStatus::Passed, detail));
    }
    let problem = Diagnostic::new(faults.join("; ")).hint(
        "make each file the same for all architectures, or install it into an \
         architecture-specific directory such as $LIBDIR",
    );
    Ok(Check::new("architectures", CheckStatus::Failed, problem))
}

impl FirstPackage<'_> {
    /// Describes why another target's package of the same name is incompatible, if it is.
    fn compare(
        &mut self,
        target: &TargetName,
        package: &Artifact,
        stop: &Stop,
    ) -> Result<Option<String>> {
        let name = &package.name;
        let first_target = self.target;
        let is_for_all = package.architecture == "all";
        if is_for_all != (self.package.architecture == "all") {
            return Ok(Some(format!(
                "{name} contains machine code for only one of {first_target} and {target}"
            )));
        }
        let file = PackageFile::open(&package.path)?;
        let is_shared = is_for_all || file.is_co_installable;
        // Debug files cannot collide, because they are named after their build ids.
        if !is_shared || package.sha256 == self.package.sha256 || package.is_debug() {
            return Ok(None);
        }

        let first_digests = match &mut self.digests {
            Some(digests) => digests,
            empty => empty.insert(PackageFile::open(&self.package.path)?.file_digests(stop)?),
        };
        let digests = file.file_digests(stop)?;
        let differs = |path: &&PathBuf| match (digests.get(*path), first_digests.get(*path)) {
            (Some(digest), Some(first_digest)) => digest != first_digest,
            _ => is_for_all,
        };
        let only_in_first = first_digests.keys().filter(|path| !digests.contains_key(*path));
        let mut differences: Vec<_> =
            digests.keys().chain(only_in_first).filter(differs).map(installed_path).collect();
        if differences.is_empty()
            && is_for_all
            && !file.has_same_metadata(&PackageFile::open(&self.package.path)?)
        {
            differences.push("the control data".to_owned());
        }

        if differences.is_empty() {
            return Ok(None);
        }
        let differences = join_truncated(&differences, ", ");
        Ok(Some(format!("in {name}, {first_target} and {target} differ in {differences}")))
    }
}
