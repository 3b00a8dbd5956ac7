//! Finding the build system, and reading its files.

use std::path::{Path, PathBuf};

use debwright_git::LocalClone;
use debwright_job::build::BuildSystem;

use super::names::{self, Names};
use super::reading::{Reading, regex};
use super::{autotools, cmake, make, meson};

/// How deep below the top a build file is looked for, as in `build/cmake`.
const MAX_DEPTH: usize = 2;

/// The directory with the build file, and its system: the nearest to the top, and of those the one
/// that a build would prefer.
pub fn find(clone: &LocalClone) -> Option<(PathBuf, BuildSystem)> {
    let own = clone.files.iter().filter(|file| names::is_own(file));
    let directories =
        own.filter_map(|file| file.parent()).filter(|it| it.iter().count() <= MAX_DEPTH);
    let found =
        std::collections::BTreeSet::from_iter(directories).into_iter().filter_map(|directory| {
            let system =
                BuildSystem::detect(&Default::default(), &|file| clone.has(&directory.join(file)));
            Some((directory.to_owned(), system.ok()?))
        });
    found.min_by_key(|(directory, system)| {
        let rank = match system {
            BuildSystem::CMake => 0,
            BuildSystem::Meson => 1,
            BuildSystem::Autotools(_) => 2,
            BuildSystem::Make | BuildSystem::Custom => 3,
        };
        (directory.iter().count(), rank)
    })
}

pub fn read(clone: &LocalClone, dir: &Path, system: BuildSystem, names: &Names) -> Reading {
    match system {
        BuildSystem::CMake => cmake::read(clone, dir),
        BuildSystem::Meson => meson::read(clone, dir),
        BuildSystem::Autotools(_) => autotools::read(clone, dir),
        BuildSystem::Make | BuildSystem::Custom => make::read(clone, dir, names),
    }
}

/// A test that names this machine's address. It likely wants a server or a network, and a build has
/// neither.
pub fn test_with_network(clone: &LocalClone) -> Option<&PathBuf> {
    let is_test = |file: &&PathBuf| {
        let is_code = file
            .extension()
            .is_some_and(|end| ["c", "cc", "cpp", "sh", "py"].iter().any(|it| end == *it));
        is_code && file.to_string_lossy().to_lowercase().contains("test")
    };
    let address = regex(r"\b127\.0\.0\.1\b");
    clone.files.iter().filter(is_test).find(|file| address.is_match(&clone.text(file)))
}
