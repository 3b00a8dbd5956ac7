//! Decides which parts of the file system a sandbox shows and hides, and expresses the result as
//! bubblewrap options.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::without_dots;
use itertools::Itertools;

use crate::settings::Settings;

/// The work directory inside a sandbox. These paths are fixed, so that paths in the build output do
/// not depend on the machine.
pub const WORK: &str = "/build";
/// The staging tree inside a sandbox.
pub(crate) const STAGING: &str = "/build/staging";
/// Where the files of dependencies appear if overlays do not work.
pub(crate) const DEPENDENCIES: &str = "/needs";
/// The cache directory inside a sandbox.
pub(crate) const CACHE: &str = "/cache";
/// The directories that contain the host's programs and libraries.
const SYSTEM_DIRECTORIES: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// The files in the host's /etc that toolchains need. Other files are left out, because any of them
/// may contain a password, or be a temporary copy that dpkg is about to rename.
const ETC_FILES: &str = "ccache.conf debian_version group hosts ld.so.cache ld.so.conf \
    ld.so.preload manpath.config nsswitch.conf nvcc.profile ocamlfind.conf os-release papersize \
    passwd protocols services";
/// The name prefixes of the directories in /etc that toolchains need, such as `python3.11`.
const ETC_DIRECTORY_PREFIXES: &str = "ImageMagick alternatives asciidoc clang dblatex dpkg fonts \
    ghostscript groff highlight java ld.so.conf.d perl python sgml texmf xml";
/// The files for name resolution. They describe the host, so a root gets the host's copies too.
const RESOLVER_FILES: &[&str] = &["/etc/resolv.conf", "/etc/hosts"];
/// The host's CA certificates. A root has its own.
const CERTIFICATE_DIRECTORIES: &[&str] =
    &["/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];
/// The paths at which each sandbox mounts its own directories.
const RESERVED_PATHS: &[&str] = &["/dev", "/proc", WORK, CACHE];
const TEMPORARY_DIRECTORIES: &[&str] = &["/tmp", "/var/tmp"];

/// How a root becomes writable.
pub(crate) enum Layer<'a> {
    /// A temporary overlay covers this root, which stays unchanged.
    Overlay(&'a Path),
    /// Commands write directly to this directory.
    Copy(&'a Path),
}

/// Whether a sandbox shares the host's network.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Network {
    #[default]
    Isolated,
    Shared,
}

/// The file system as a sandboxed command sees it. Options are kept in mount order, so later mounts
/// cover earlier mounts.
#[derive(Clone, Default)]
pub(crate) struct View {
    /// The options that mount the system.
    system: Vec<OsString>,
    /// The options for mounts on top of the system and the temporary directories.
    extra: Vec<OsString>,
    /// Each read-only path on the host, with its mount point in the sandbox.
    visible: Vec<(PathBuf, PathBuf)>,
    /// The symbolic links of the system, which are recreated in the sandbox.
    links: Vec<PathBuf>,
    /// The host paths that must stay hidden.
    private: Vec<PathBuf>,
    is_host: bool,
    network: Network,
    is_root_writable: bool,
}

/// Appends strings and paths to a list of options.
macro_rules! push {
    ($list:expr, $($word:expr),+) => { $list.extend([$(OsStr::new($word).to_owned()),+]) };
}

impl View {
    /// Returns a view with just enough of the host to start a program.
    pub(crate) fn minimal() -> Self {
        let mut view = Self::default();
        for path in SYSTEM_DIRECTORIES.iter().map(Path::new) {
            view.add_system_entry(path, path);
        }
        view
    }

    /// Returns a read-only view of `system`, which is `/` or a root, and of the project's
    /// `read_only` paths.
    pub(crate) fn read_only(settings: &Settings, system: &Path, network: Network) -> Result<Self> {
        let is_host = system == Path::new("/");
        let mut view = if is_host { Self::minimal() } else { Self::default() };
        view.network = network;
        view.is_host = is_host;

        let mut host_paths = view.apply_settings(settings)?;
        if network == Network::Shared {
            let certificates = if is_host { CERTIFICATE_DIRECTORIES } else { &[] };
            let network_paths = RESOLVER_FILES.iter().chain(certificates).map(PathBuf::from);
            host_paths.extend(network_paths.filter(|path| path.exists()));
        }

        if is_host {
            view.add_host_configuration()?;
        } else {
            let mount_points: Vec<PathBuf> = RESERVED_PATHS
                .iter()
                .chain(TEMPORARY_DIRECTORIES)
                .map(PathBuf::from)
                .chain(host_paths.clone())
                .collect();
            view.add_root_directory(system, Path::new("/"), &mount_points)?;
        }
        view.add_host_paths(host_paths);
        Ok(view)
    }

    /// Adds the parts of the host's /etc that toolchains need, and the dpkg database.
    fn add_host_configuration(&mut self) -> Result<()> {
        let mut paths = list_directory(Path::new("/etc"))?;
        paths.retain(|path| is_needed_by_toolchains(path));
        let dpkg_database = PathBuf::from("/var/lib/dpkg");
        if dpkg_database.exists() {
            paths.push(dpkg_database);
        }
        for path in paths {
            // An upgrade of the host may remove the path before the build's next command.
            push!(self.system, "--ro-bind-try", &path, &path);
            self.visible.push((path.clone(), path));
        }
        Ok(())
    }

    /// Returns a view of a writable root, in which `work` and the project's `read_only` paths are
    /// readable.
    pub(crate) fn writable_root(settings: &Settings, layer: Layer, work: &Path) -> Result<Self> {
        let mut view = Self { is_root_writable: true, ..Self::default() };
        match layer {
            Layer::Overlay(root) => push!(view.system, "--overlay-src", root, "--tmp-overlay", "/"),
            Layer::Copy(copy) => push!(view.system, "--bind", copy, "/"),
        }
        let host_paths = view.apply_settings(settings)?;
        view.add_host_paths(host_paths);
        push!(view.extra, "--ro-bind", work, WORK);
        Ok(view)
    }

    pub(crate) fn bind_writable(&mut self, host: &Path, inside: &str) {
        push!(self.extra, "--bind", host, inside);
    }

    pub(crate) fn bind_read_only(&mut self, host: &Path, inside: &str) {
        push!(self.extra, "--ro-bind", host, inside);
    }

    pub(crate) fn bind_device(&mut self, path: &Path) {
        push!(self.extra, "--dev-bind", path, path);
    }

    /// Returns a copy of this view with the files of `tree` on top. Links in `tree` are not
    /// followed.
    pub(crate) fn with_files_of(&self, tree: &Path) -> Result<Self> {
        let tree = &tree.canonicalize()?;
        let mut options = Vec::new();
        let mut directories = list_directory(tree)?;
        directories.retain(|path| path.is_dir() && !path.is_symlink());
        directories.sort_by_key(|path| !path.ends_with("usr"));
        for directory in directories {
            let inside = Path::new("/").join(directory.strip_prefix(tree)?);
            let is_alias = self.is_host && self.links.contains(&inside);
            let Some(real) = is_alias.then(|| inside.canonicalize().ok()).flatten() else {
                self.overlay(&directory, &inside, &mut options)?;
                continue;
            };
            // /lib is a link to /usr/lib. Its overlay covers that of /usr, and so has to include
            // the tree's own usr/lib.
            push!(options, "--overlay-src", &real);
            let twin = tree.join(real.strip_prefix("/")?);
            if twin.canonicalize().is_ok_and(|path| path == twin && path.is_dir()) {
                push!(options, "--overlay-src", &twin);
            }
            push!(options, "--overlay-src", &directory, "--ro-overlay", &real);
        }
        Ok(Self { extra: [self.extra.clone(), options].concat(), ..self.clone() })
    }

    /// Appends the options that make `source` appear at `inside`, on top of what is already there.
    fn overlay(&self, source: &Path, inside: &Path, options: &mut Vec<OsString>) -> Result<()> {
        let is_directory = source.is_dir() && !source.is_symlink();
        if let Some(lower) = self.host_path_of(inside) {
            if is_directory && lower.is_dir() {
                push!(options, "--overlay-src", &lower, "--overlay-src", source);
                push!(options, "--ro-overlay", inside);
            }
        } else if self.has_mounts_under(inside) {
            // Parts of the system are mounted here, so only entries that do not collide are added.
            if is_directory {
                for entry in list_directory(source)? {
                    self.overlay(&entry, &inside.join(entry.strip_prefix(source)?), options)?;
                }
            }
        } else if !self.links.iter().any(|link| link == inside) {
            match source.read_link() {
                Ok(target) => push!(options, "--symlink", &target, inside),
                Err(_) => push!(options, "--ro-bind", source, inside),
            }
        }
        Ok(())
    }

    /// Returns the host path that a read-only mount shows at `inside`, if any.
    fn host_path_of(&self, inside: &Path) -> Option<PathBuf> {
        self.visible.iter().rev().find_map(|(host, mount_point)| {
            let relative = inside.strip_prefix(mount_point).ok()?;
            Some(host.join(relative))
        })
    }

    fn has_mounts_under(&self, inside: &Path) -> bool {
        self.visible.iter().any(|(_, mount_point)| mount_point.starts_with(inside))
            || TEMPORARY_DIRECTORIES
                .iter()
                .any(|directory| Path::new(directory).starts_with(inside))
    }

    /// Returns the bubblewrap options for this view. `has_proc` is whether /proc can be mounted.
    pub(crate) fn options(&self, has_proc: bool) -> Vec<OsString> {
        let mut options = self.system.clone();
        push!(options, "--dev", "/dev");
        if has_proc {
            push!(options, "--proc", "/proc");
        }
        for directory in TEMPORARY_DIRECTORIES {
            push!(options, "--tmpfs", directory);
        }
        options.extend(self.extra.iter().cloned());

        for (inside, is_directory) in self.paths_to_hide() {
            if is_directory {
                push!(options, "--tmpfs", &inside, "--remount-ro", &inside);
            } else {
                push!(options, "--ro-bind", "/dev/null", &inside);
            }
        }

        if !self.is_root_writable {
            push!(options, "--remount-ro", "/");
        }
        if self.network == Network::Shared {
            push!(options, "--share-net");
        }
        options
    }

    /// Returns each path in the sandbox at which a private path would be visible, and whether it is
    /// a directory.
    fn paths_to_hide(&self) -> Vec<(PathBuf, bool)> {
        let private: Vec<_> = self.private.iter().flat_map(|path| path.canonicalize()).collect();
        let mut found = Vec::new();
        for (host, inside) in &self.visible {
            let Ok(host) = host.canonicalize() else { continue };
            for path in &private {
                if let Ok(relative) = path.strip_prefix(&host) {
                    // Collecting the components drops the trailing slash that an empty path adds.
                    let destination: PathBuf = inside.join(relative).components().collect();
                    found.push((destination, path.is_dir()));
                }
            }
        }

        // Hiding a directory also hides everything in it.
        found.sort();
        found.dedup_by(|(later, _), (earlier, _)| later.starts_with(earlier));
        found
    }

    /// Records the private paths, and returns the project's `read_only` paths after validating
    /// them.
    fn apply_settings(&mut self, settings: &Settings) -> Result<Vec<PathBuf>> {
        self.private = settings.private.clone();
        let key = format!("project.{}.build.read_only", settings.project);
        settings.read_only.iter().map(|path| self.check_path(path, &key)).collect()
    }

    /// Makes more host paths readable. `key` is the config key that lists them, for error messages.
    pub(crate) fn add_read_only(&mut self, paths: &[&Path], key: &str) -> Result<()> {
        let mut paths: Vec<_> =
            paths.iter().map(|path| self.check_path(path, key)).try_collect()?;
        // Binding part of the host's system again would hide the packages that overlay it.
        if self.is_host {
            paths.retain(|path| !SYSTEM_DIRECTORIES.iter().any(|system| path.starts_with(system)));
        }
        self.add_host_paths(paths);
        Ok(())
    }

    /// Returns `path` without `..` components. Fails if a sandbox cannot or must not show the path.
    fn check_path(&self, path: &Path, key: &str) -> Result<PathBuf> {
        let invalid =
            |reason: &str| Diagnostic::usage(format!("{key} names {}, {reason}", path.display()));
        let canonical = path
            .canonicalize()
            .map_err(|error| invalid(&format!("which cannot be read: {error}")))?;

        // The directories that `..` leads through do not exist in the sandbox.
        let path = without_dots(path);
        let overlaps_reserved = RESERVED_PATHS
            .iter()
            .map(Path::new)
            .any(|reserved| path.starts_with(reserved) || reserved.starts_with(&path));
        ensure!(
            !overlaps_reserved,
            invalid(&format!("but the sandbox has its own {}", RESERVED_PATHS.join(", ")))
                .hint("name a path outside those directories")
        );

        let is_private = self
            .private
            .iter()
            .flat_map(|private| private.canonicalize())
            .any(|private| canonical.starts_with(private));
        ensure!(
            !is_private,
            invalid("which is state, config or a secret")
                .hint("to give the build a secret, pass it through build.env")
        );
        Ok(path)
    }

    fn add_host_paths(&mut self, mut paths: Vec<PathBuf>) {
        paths.sort();
        for path in paths {
            push!(self.extra, "--ro-bind", &path, &path);
            self.visible.push((path.clone(), path));
        }
    }

    /// Adds the contents of a root's directory, except for `mount_points`. A mount point cannot be
    /// created in a read-only directory, so each of its ancestors is assembled entry by entry.
    fn add_root_directory(
        &mut self,
        host: &Path,
        inside: &Path,
        mount_points: &[PathBuf],
    ) -> Result<()> {
        for entry in list_directory(host)? {
            let destination = inside.join(entry.strip_prefix(host)?);
            if mount_points.contains(&destination) {
                continue;
            }
            if mount_points.iter().any(|mount_point| mount_point.starts_with(&destination))
                && !entry.is_symlink()
            {
                self.add_root_directory(&entry, &destination, mount_points)?;
            } else {
                self.add_system_entry(&entry, &destination);
            }
        }
        Ok(())
    }

    fn add_system_entry(&mut self, host: &Path, inside: &Path) {
        if let Ok(target) = host.read_link() {
            push!(self.system, "--symlink", &target, inside);
            self.links.push(inside.into());
        } else if host.exists() {
            push!(self.system, "--ro-bind", host, inside);
            self.visible.push((host.into(), inside.into()));
        }
    }
}

/// Returns whether an entry of the host's /etc is among those that toolchains need.
fn is_needed_by_toolchains(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.is_dir() {
        ETC_DIRECTORY_PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix))
    } else {
        ETC_FILES.split_whitespace().any(|file| name == file)
    }
}

fn list_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    list().with_context(|| format!("cannot read {}", directory.display()))
}
