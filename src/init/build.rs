//! Detects the build system, and reads its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_git::LocalClone;
use debwright_job::build::BuildSystem;
use debwright_model::config::build::Build;
use debwright_model::config::package::Packager;

use super::facts::{BuildFacts, regex};
use super::names::{self, Names};
use super::{autotools, cmake, make, meson};

/// How many directory levels to search for a build file. Two are enough for `build/cmake`.
const MAX_DEPTH: usize = 2;

/// Returns the directory with the build file, and its build system.
///
/// The directory nearest to the top wins. A tie goes to the system that a build would prefer.
pub fn find(clone: &LocalClone) -> Option<(PathBuf, BuildSystem)> {
    let directories: BTreeSet<_> = clone
        .files
        .iter()
        .filter(|file| names::is_own(file))
        .filter_map(|file| file.parent())
        .filter(|directory| directory.iter().count() <= MAX_DEPTH)
        .collect();
    let candidates = directories.into_iter().filter_map(|directory| {
        let exists = |file: &Path| clone.has(&directory.join(file));
        let system = BuildSystem::detect(&Build::default(), Packager::Debwright, &exists).ok()?;
        Some((directory.to_owned(), system))
    });
    candidates.min_by_key(|(directory, system)| {
        let rank = match system {
            BuildSystem::CMake => 0,
            BuildSystem::Meson => 1,
            BuildSystem::Autotools(_) => 2,
            _ => 3,
        };
        (directory.iter().count(), rank)
    })
}

/// Reads the build files in `dir` with the reader for their build system.
pub fn read(
    clone: &LocalClone,
    dir: &Path,
    system: BuildSystem,
    names: &Names,
) -> Result<BuildFacts> {
    match system {
        BuildSystem::CMake | BuildSystem::CPack => cmake::read(clone, dir),
        BuildSystem::Meson => meson::read(clone, dir),
        BuildSystem::Autotools(_) => autotools::read(clone, dir),
        BuildSystem::Make | BuildSystem::Custom => make::read(clone, dir, names),
        BuildSystem::Debian => Ok(BuildFacts::default()),
    }
}

/// Finds a test that mentions 127.0.0.1.
///
/// Such a test probably needs a server or a network, and a build has neither.
pub fn test_with_network(clone: &LocalClone) -> Option<&PathBuf> {
    let is_test = |file: &&PathBuf| {
        let is_code = file.extension().is_some_and(|extension| {
            ["c", "cc", "cpp", "sh", "py"].iter().any(|known| extension == *known)
        });
        is_code && file.to_string_lossy().to_lowercase().contains("test")
    };
    let address = regex(r"\b127\.0\.0\.1\b");
    clone.files.iter().filter(is_test).find(|file| address.is_match(&clone.text(file)))
}
