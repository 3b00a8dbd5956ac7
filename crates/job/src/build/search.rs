//! How a build finds the packages of the projects that it needs, and which run paths it links with.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_deb::UnpackedDependencies;
use debwright_model::Architecture;
use debwright_payload::linker::default_directories;

pub struct Search {
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) link_flags: Vec<String>,
}

impl Search {
    /// The build sees the files of `needs` under `top`. `own_series` is its library directory, if that
    /// belongs to a series.
    pub fn new(
        needs: &UnpackedDependencies,
        top: &Path,
        own_series: Option<&Path>,
        architecture: &Architecture,
    ) -> Self {
        // The tools know the system's directories, and naming those again would change their order.
        let is_in_place = top == Path::new("/");
        let seen = |directories: Vec<PathBuf>| {
            let is_known = |directory: &PathBuf| is_in_place && is_usual(directory, architecture);
            let unknown = directories.into_iter().filter(|directory| !is_known(directory));
            Vec::from_iter(unknown.map(|directory| top.join(directory).display().to_string()))
        };
        let prefixes = seen(needs.prefixes());
        let in_prefixes = |name| Vec::from_iter(prefixes.iter().map(|it| format!("{it}/{name}")));
        let holds_files =
            |directory: &PathBuf| !needs.is_empty() && needs.top.join(directory).exists();
        let usual = default_directories(architecture).into_iter().filter(holds_files);
        let libraries = seen(needs.linker_directories.iter().cloned().chain(usual).collect());

        let series = own_series.into_iter().chain(needs.series_directories.iter().map(|it| &**it));
        let mut run_paths =
            Vec::from_iter(series.map(|it| Path::new("/").join(it).display().to_string()));
        // An older series' directory may hold an older copy of a library that this is built against.
        run_paths.sort_by_cached_key(|path| {
            let numbers =
                path.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse::<u64>().ok());
            (Reverse(Vec::from_iter(numbers)), path.clone())
        });
        run_paths.dedup();
        let mut path = in_prefixes("bin");
        path.extend((!path.is_empty()).then(|| SYSTEM_PATH.to_owned()));
        let lists = [
            ("PATH", path),
            ("CPATH", in_prefixes("include")),
            ("PKG_CONFIG_PATH", seen(needs.pkg_config_directories())),
            ("CMAKE_PREFIX_PATH", prefixes.clone()),
            ("LIBRARY_PATH", libraries.clone()),
            ("LD_LIBRARY_PATH", libraries.clone()),
            // For a build that takes no LDFLAGS.
            ("LD_RUN_PATH", run_paths.clone()),
        ];
        let set = lists.into_iter().filter(|(_, list)| !list.is_empty());
        // A cross compiler reads no LIBRARY_PATH.
        let directories =
            libraries.iter().filter(|_| is_in_place).map(|directory| format!("-L{directory}"));
        Self {
            variables: set.map(|(name, list)| (name, list.join(":"))).collect(),
            link_flags: directories
                .chain(run_paths.iter().map(|it| format!("-Wl,-rpath,{it}")))
                .collect(),
        }
    }
}

fn is_usual(directory: &Path, architecture: &Architecture) -> bool {
    let directory = if directory.ends_with("pkgconfig") {
        directory.parent().unwrap_or(directory)
    } else {
        directory
    };
    ["usr", "usr/share"].iter().any(|usual| directory == Path::new(usual))
        || default_directories(architecture)
            .iter()
            .any(|it| it == directory && !it.starts_with("usr/local"))
}
