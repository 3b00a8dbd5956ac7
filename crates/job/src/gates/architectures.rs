//! Whether one distribution's packages for several architectures can be installed together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_base::text::join_truncated;
use debwright_deb::PackageFile;
use debwright_model::{Artifact, Check, CheckStatus, TargetName};

use super::words::shown;

/// dpkg takes a file from two `Multi-Arch: same` packages only if it is the same in both, and the
/// repository has room for one `all` package of a name.
pub fn install_together(targets: &[(&TargetName, &[Artifact])], stop: &Stop) -> Result<Check> {
    let mut first = BTreeMap::<&str, (&TargetName, &Artifact, Option<Files>)>::new();
    let mut faults = Vec::new();
    for (target, package) in targets.iter().flat_map(|(name, all)| all.iter().map(|it| (*name, it)))
    {
        let Some((other, twin, theirs)) = first.get_mut(package.name.as_str()) else {
            first.insert(&package.name, (target, package, None));
            continue;
        };
        let name = &package.name;
        let is_all = [package, twin].map(|it| it.architecture == "all");
        if is_all[0] != is_all[1] {
            faults.push(format!("{name} holds code on only one of {other} and {target}"));
            continue;
        }
        let deb = PackageFile::open(&package.path)?;
        let is_shared = is_all[0] || deb.is_co_installable;
        // Debug files are named after their code.
        if !is_shared || package.sha256 == twin.sha256 || package.is_debug() {
            continue;
        }
        let theirs = match theirs {
            Some(known) => known,
            None => theirs.insert(PackageFile::open(&twin.path)?.file_digests(stop)?),
        };
        let ours = deb.file_digests(stop)?;
        let differs = |path: &&PathBuf| match (ours.get(*path), theirs.get(*path)) {
            (Some(a), Some(b)) => a != b,
            _ => is_all[0],
        };
        let only_theirs = theirs.keys().filter(|path| !ours.contains_key(*path));
        let mut different =
            Vec::from_iter(ours.keys().chain(only_theirs).filter(differs).map(shown));
        if different.is_empty()
            && is_all[0]
            && !deb.has_same_metadata(&PackageFile::open(&twin.path)?)
        {
            different.push("the control data".to_owned());
        }
        if !different.is_empty() {
            faults.push(format!(
                "in {name}, {other} and {target} differ in {}",
                join_truncated(&different, ", ")
            ));
        }
    }
    let (status, detail) = if faults.is_empty() {
        (CheckStatus::Passed, "the files that architectures share are the same".to_owned())
    } else {
        (
            CheckStatus::Failed,
            format!(
                "{}. Make each file the same for all architectures, or install it into a directory of the architecture's own, such as $LIBDIR",
                faults.join("; ")
            ),
        )
    };
    Ok(Check::new("architectures", status, detail))
}

/// A digest of each file's bytes or of each link's target.
type Files = BTreeMap<PathBuf, Vec<u8>>;
