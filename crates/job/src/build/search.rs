//! How a build finds the packages of the projects in `needs`, and which run paths it links with.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_deb::UnpackedDependencies;
use debwright_model::Architecture;
use debwright_payload::linker::default_directories;

use super::request::Variables;

/// The environment variables and linker flags that lead a build to its dependencies.
pub struct SearchPaths {
    pub(super) variables: Variables,
    pub(super) link_flags: Vec<String>,
}

impl SearchPaths {
    /// Computes the paths for a build that sees the dependencies' files under `top`.
    /// `series_libdir` is the project's own library directory, if the project has a series.
    pub fn new(
        dependencies: &UnpackedDependencies,
        top: &Path,
        series_libdir: Option<&Path>,
        architecture: &Architecture,
    ) -> Self {
        let is_in_place = top == Path::new("/");
        // The tools already search the system's directories. Naming those would change their order.
        let to_search_path = |directories: Vec<PathBuf>| -> Vec<String> {
            directories
                .into_iter()
                .filter(|directory| !(is_in_place && is_standard(directory, architecture)))
                .map(|directory| top.join(directory).display().to_string())
                .collect()
        };

        let prefixes = to_search_path(dependencies.prefixes());
        let in_prefixes = |name: &str| -> Vec<String> {
            prefixes.iter().map(|prefix| format!("{prefix}/{name}")).collect()
        };
        let mut programs = in_prefixes("bin");
        if !programs.is_empty() {
            programs.push(SYSTEM_PATH.to_owned());
        }
        let libraries = to_search_path(library_directories(dependencies, architecture));
        let run_paths = run_paths(dependencies, series_libdir);

        let mut link_flags = Vec::new();
        if is_in_place {
            // A cross compiler ignores LIBRARY_PATH.
            link_flags.extend(libraries.iter().map(|directory| format!("-L{directory}")));
        }
        link_flags.extend(run_paths.iter().map(|directory| format!("-Wl,-rpath,{directory}")));

        let lists = [
            ("PATH", programs),
            ("CPATH", in_prefixes("include")),
            ("PKG_CONFIG_PATH", to_search_path(dependencies.pkg_config_directories())),
            ("CMAKE_PREFIX_PATH", prefixes),
            ("LIBRARY_PATH", libraries.clone()),
            ("LD_LIBRARY_PATH", libraries),
            // This variable also reaches a build that ignores LDFLAGS.
            ("LD_RUN_PATH", run_paths),
        ];
        let variables = lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(name, list)| (name, list.join(":")))
            .collect();
        Self { variables, link_flags }
    }
}

/// Returns the directories in which the dependencies have libraries.
fn library_directories(
    dependencies: &UnpackedDependencies,
    architecture: &Architecture,
) -> Vec<PathBuf> {
    let mut directories = dependencies.linker_directories.clone();
    if !dependencies.is_empty() {
        let defaults = default_directories(architecture).into_iter();
        directories
            .extend(defaults.filter(|directory| dependencies.directory.join(directory).exists()));
    }
    directories
}

/// Returns the library directories of all series that the build uses, starting with the newest.
fn run_paths(dependencies: &UnpackedDependencies, series_libdir: Option<&Path>) -> Vec<String> {
    let mut run_paths: Vec<_> = series_libdir
        .into_iter()
        .chain(dependencies.series_directories.iter().map(PathBuf::as_path))
        .map(|directory| Path::new("/").join(directory).display().to_string())
        .collect();
    // An older series may have an older copy of a library that the project is built against.
    run_paths.sort_by_cached_key(|path| {
        let numbers: Vec<u64> = path
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect();
        (Reverse(numbers), path.clone())
    });
    run_paths.dedup();
    run_paths
}

/// Whether the tools search this directory by default.
fn is_standard(directory: &Path, architecture: &Architecture) -> bool {
    let directory = if directory.ends_with("pkgconfig") {
        directory.parent().unwrap_or(directory)
    } else {
        directory
    };
    ["usr", "usr/share"].iter().any(|standard| directory == Path::new(standard))
        || default_directories(architecture)
            .iter()
            .any(|default| default == directory && !default.starts_with("usr/local"))
}
