//! How a build finds the packages of the projects that it needs, and which run paths it links with.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use debwright_base::process::SYSTEM_PATH;
use debwright_deb::Needs;
use debwright_model::Architecture;
use debwright_payload::linker::default_folders;

pub struct Search {
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) link_flags: Vec<String>,
}

impl Search {
    /// The build sees the files of `needs` under `top`. `own_series` is its library folder, if that
    /// belongs to a series.
    pub fn new(
        needs: &Needs,
        top: &Path,
        own_series: Option<&Path>,
        architecture: &Architecture,
    ) -> Self {
        // The tools know the system's folders, and naming those again would change their order.
        let is_in_place = top == Path::new("/");
        let seen = |folders: Vec<PathBuf>| {
            let is_known = |folder: &PathBuf| is_in_place && is_usual(folder, architecture);
            let unknown = folders.into_iter().filter(|folder| !is_known(folder));
            Vec::from_iter(unknown.map(|folder| top.join(folder).display().to_string()))
        };
        let prefixes = seen(needs.prefixes());
        let in_prefixes = |name| Vec::from_iter(prefixes.iter().map(|it| format!("{it}/{name}")));
        let holds_files = |folder: &PathBuf| !needs.is_empty() && needs.top.join(folder).exists();
        let usual = default_folders(architecture).into_iter().filter(holds_files);
        let libraries = seen(needs.linker_folders.iter().cloned().chain(usual).collect());

        let series = own_series.into_iter().chain(needs.series_folders.iter().map(|it| &**it));
        let mut run_paths =
            Vec::from_iter(series.map(|it| Path::new("/").join(it).display().to_string()));
        // An older series' folder may hold an older copy of a library that this is built against.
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
            ("PKG_CONFIG_PATH", seen(needs.pkg_config_folders())),
            ("CMAKE_PREFIX_PATH", prefixes.clone()),
            ("LIBRARY_PATH", libraries.clone()),
            ("LD_LIBRARY_PATH", libraries.clone()),
            // For a build that takes no LDFLAGS.
            ("LD_RUN_PATH", run_paths.clone()),
        ];
        let set = lists.into_iter().filter(|(_, list)| !list.is_empty());
        // A cross compiler reads no LIBRARY_PATH.
        let folders = libraries.iter().filter(|_| is_in_place).map(|folder| format!("-L{folder}"));
        Self {
            variables: set.map(|(name, list)| (name, list.join(":"))).collect(),
            link_flags: folders
                .chain(run_paths.iter().map(|it| format!("-Wl,-rpath,{it}")))
                .collect(),
        }
    }
}

fn is_usual(folder: &Path, architecture: &Architecture) -> bool {
    let folder =
        if folder.ends_with("pkgconfig") { folder.parent().unwrap_or(folder) } else { folder };
    ["usr", "usr/share"].iter().any(|usual| folder == Path::new(usual))
        || default_folders(architecture)
            .iter()
            .any(|it| it == folder && !it.starts_with("usr/local"))
}
