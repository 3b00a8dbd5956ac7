//! What a sandbox shows of the file system, and what it hides, as bubblewrap's options.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::fs::without_dots;

use crate::settings::Settings;

/// Fixed, so that the paths in what is built do not depend on the machine.
pub const WORK: &str = "/build";
pub const STAGING: &str = "/build/staging";
pub const NEEDS: &str = "/needs";
pub const CACHE: &str = "/cache";
const PROGRAMS: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/// The files in the host's /etc that toolchains need. The rest stays out, because any of it may
/// hold a password, or be a copy that dpkg is about to rename.
const SETTINGS: &str = "ccache.conf debian_version group hosts ld.so.cache ld.so.conf ld.so.preload \
    nsswitch.conf os-release papersize passwd protocols services";
/// The beginnings of the names of such directories, as in `python3.11`.
const SETTING_DIRECTORIES: &str =
    "alternatives clang dpkg fonts groff java ld.so.conf.d perl python sgml texmf xml";
/// What the network needs. The first two describe this machine, so a root gets them too.
const NETWORK: &[&str] = &[
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/ssl/certs",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
];
/// Each sandbox has these to itself.
const OWN: &[&str] = &["/dev", "/proc", WORK, CACHE];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp"];
/// How a root becomes writable.
pub enum Layer<'a> {
    Overlay(&'a Path),
    Copy(&'a Path),
}

/// Options in the order in which they are mounted: later ones cover earlier ones.
#[derive(Clone, Default)]
pub struct View {
    system: Vec<OsString>,
    /// What lies over the system and the temporary directories.
    extra: Vec<OsString>,
    /// Each read-only path on the host, and where it shows.
    shown: Vec<(PathBuf, PathBuf)>,
    /// Those of the system that are made anew.
    links: Vec<PathBuf>,
    private: Vec<PathBuf>,
    is_host: bool,
    network: bool,
    throw_away: bool,
}

macro_rules! push {
    ($list:expr, $($word:expr),+) => { $list.extend([$(OsStr::new($word).to_owned()),+]) };
}

impl View {
    /// Just enough of the host to start a program.
    pub fn bare() -> Self {
        let mut view = Self::default();
        for path in PROGRAMS.iter().map(Path::new) {
            view.system_entry(path, path);
        }
        view
    }

    /// `system` ("/" or a root) and the project's `read_only` paths.
    pub fn read_only(settings: &Settings, system: &Path, network: bool) -> Result<Self> {
        let on_host = system == Path::new("/");
        let mut view = if on_host { Self::bare() } else { Self::default() };
        (view.network, view.is_host) = (network, on_host);
        let mut from_host = view.configured(settings)?;
        let for_network = if !network {
            0
        } else if on_host {
            NETWORK.len()
        } else {
            2
        };
        from_host
            .extend(NETWORK[..for_network].iter().map(PathBuf::from).filter(|path| path.exists()));
        if on_host {
            let wanted = |path: &PathBuf| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if path.is_dir() {
                    SETTING_DIRECTORIES.split_whitespace().any(|start| name.starts_with(start))
                } else {
                    SETTINGS.split_whitespace().any(|known| name == known)
                }
            };
            let settings = entries(Path::new("/etc"))?.into_iter().filter(wanted);
            for path in
                settings.chain(Some("/var/lib/dpkg".into()).filter(|p: &PathBuf| p.exists()))
            {
                // An upgrade may take it away before the build's next command.
                push!(view.system, "--ro-bind-try", &path, &path);
                view.shown.push((path.clone(), path));
            }
        } else {
            let holes = OWN.iter().chain(TEMPORARY).map(PathBuf::from).chain(from_host.clone());
            view.mirror(system, Path::new("/"), &holes.collect::<Vec<_>>())?;
        }
        view.show(from_host);
        Ok(view)
    }

    /// A writable root with the project's `read_only` paths, and `work` to read.
    pub fn throw_away(settings: &Settings, layer: Layer, work: &Path) -> Result<Self> {
        let mut view = Self { throw_away: true, ..Self::default() };
        match layer {
            Layer::Overlay(root) => push!(view.system, "--overlay-src", root, "--tmp-overlay", "/"),
            Layer::Copy(copy) => push!(view.system, "--bind", copy, "/"),
        }
        let from_host = view.configured(settings)?;
        view.show(from_host);
        push!(view.extra, "--ro-bind", work, WORK);
        Ok(view)
    }

    pub fn writable(&mut self, host: &Path, inside: &str) {
        push!(self.extra, "--bind", host, inside);
    }

    pub fn readable(&mut self, host: &Path, inside: &str) {
        push!(self.extra, "--ro-bind", host, inside);
    }

    pub fn device(&mut self, path: &Path) {
        push!(self.extra, "--dev-bind", path, path);
    }

    /// The same, with the files of `tree` laid over it. No link in `tree` is followed.
    pub fn with_files_of(&self, tree: &Path) -> Result<Self> {
        let mut options = Vec::new();
        for directory in entries(tree)?.iter().filter(|path| path.is_dir() && !path.is_symlink()) {
            let mut inside = Path::new("/").join(directory.strip_prefix(tree)?);
            // Where /lib is a link to /usr/lib, that is what has to be covered.
            if self.is_host && PROGRAMS.iter().any(|path| inside == Path::new(path)) {
                inside = inside.canonicalize().unwrap_or(inside);
            }
            self.lay(directory, &inside, &mut options)?;
        }
        Ok(Self { extra: [self.extra.clone(), options].concat(), ..self.clone() })
    }

    fn lay(&self, from: &Path, inside: &Path, options: &mut Vec<OsString>) -> Result<()> {
        let is_directory = from.is_dir() && !from.is_symlink();
        let mut shown = self.shown.iter().rev();
        let below = shown.find_map(|(host, at)| Some(host.join(inside.strip_prefix(at).ok()?)));
        let is_in_the_way = |place: &Path| place.starts_with(inside);
        match below {
            Some(host) if is_directory && host.is_dir() => {
                push!(
                    options,
                    "--overlay-src",
                    &host,
                    "--overlay-src",
                    from,
                    "--ro-overlay",
                    inside
                );
            }
            Some(_) => {}
            // Parts of the system lie here, so only what does not collide with them is added.
            None if self.shown.iter().any(|(_, at)| is_in_the_way(at))
                || TEMPORARY.iter().any(|at| is_in_the_way(Path::new(at))) =>
            {
                for entry in if is_directory { entries(from)? } else { Vec::new() } {
                    self.lay(&entry, &inside.join(entry.strip_prefix(from)?), options)?;
                }
            }
            None if self.links.iter().any(|link| link == inside) => {}
            None => match from.read_link() {
                Ok(target) => push!(options, "--symlink", &target, inside),
                Err(_) => push!(options, "--ro-bind", from, inside),
            },
        }
        Ok(())
    }

    pub fn options(&self, has_proc: bool) -> Vec<OsString> {
        let mut options = self.system.clone();
        push!(options, "--dev", "/dev");
        if has_proc {
            push!(options, "--proc", "/proc");
        }
        for directory in TEMPORARY {
            push!(options, "--tmpfs", directory);
        }
        options.extend(self.extra.iter().cloned());
        for (inside, is_directory) in self.to_hide() {
            if is_directory {
                push!(options, "--tmpfs", &inside, "--remount-ro", &inside)
            } else {
                push!(options, "--ro-bind", "/dev/null", &inside)
            }
        }
        if !self.throw_away {
            push!(options, "--remount-ro", "/");
        }
        if self.network {
            push!(options, "--share-net");
        }
        options
    }

    /// Where private paths would show, and whether each is a directory.
    fn to_hide(&self) -> Vec<(PathBuf, bool)> {
        let private: Vec<_> = self.private.iter().flat_map(|path| path.canonicalize()).collect();
        let mut found = Vec::new();
        for (host, inside) in &self.shown {
            let Ok(host) = host.canonicalize() else { continue };
            for path in &private {
                if let Ok(rest) = path.strip_prefix(&host) {
                    found
                        .push((inside.join(rest).components().collect::<PathBuf>(), path.is_dir()));
                }
            }
        }
        found.sort();
        found.dedup_by(|later, earlier| later.0.starts_with(&earlier.0));
        found
    }

    /// Notes what is private, and returns the project's `read_only` paths, checked.
    fn configured(&mut self, settings: &Settings) -> Result<Vec<PathBuf>> {
        self.private = settings.private.clone();
        let key = format!("project.{}.build.read_only", settings.project);
        settings.read_only.iter().map(|path| self.checked(path, &key)).collect()
    }

    /// Shows more paths of the host. `key` is the setting that names them.
    pub fn add_read_only(&mut self, paths: &[&Path], key: &str) -> Result<()> {
        let paths = paths.iter().map(|path| self.checked(path, key));
        let mut paths = paths.collect::<Result<Vec<_>>>()?;
        // Binding a part of the host's system again would hide the packages that lie over it.
        paths.retain(|path| !(self.is_host && PROGRAMS.iter().any(|top| path.starts_with(top))));
        self.show(paths);
        Ok(())
    }

    /// Fails for a path that no sandbox can or may show.
    fn checked(&self, path: &Path, key: &str) -> Result<PathBuf> {
        let wrong =
            |why: String| Diagnostic::usage(format!("{key} names {}, {why}", path.display()));
        let real =
            path.canonicalize().map_err(|error| wrong(format!("which cannot be read: {error}")))?;
        // The directories that `..` leads through do not exist in the sandbox.
        let path = without_dots(path);
        ensure!(
            !OWN.iter().any(|own| path.starts_with(own) || Path::new(own).starts_with(&path)),
            wrong(format!(
                "but the sandbox has its own {}; name a path outside those",
                OWN.join(", ")
            ))
        );
        ensure!(
            !self.private.iter().flat_map(|path| path.canonicalize()).any(|p| real.starts_with(p)),
            wrong("which is state, config or a secret; pass a secret through build.env".into())
        );
        Ok(path)
    }

    fn show(&mut self, mut paths: Vec<PathBuf>) {
        paths.sort();
        for path in paths {
            push!(self.extra, "--ro-bind", &path, &path);
            self.shown.push((path.clone(), path));
        }
    }

    /// Shows all in a root's directory but the `holes`. No mount point can be made in a read-only
    /// directory, so those on the way to a hole are put together entry by entry.
    fn mirror(&mut self, host: &Path, inside: &Path, holes: &[PathBuf]) -> Result<()> {
        for entry in entries(host)? {
            let place = inside.join(entry.strip_prefix(host)?);
            if holes.contains(&place) {
                continue;
            }
            if holes.iter().any(|hole| hole.starts_with(&place)) && !entry.is_symlink() {
                self.mirror(&entry, &place, holes)?;
            } else {
                self.system_entry(&entry, &place);
            }
        }
        Ok(())
    }

    fn system_entry(&mut self, host: &Path, inside: &Path) {
        if let Ok(target) = host.read_link() {
            push!(self.system, "--symlink", &target, inside);
            self.links.push(inside.into());
        } else if host.exists() {
            push!(self.system, "--ro-bind", host, inside);
            self.shown.push((host.into(), inside.into()));
        }
    }
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let list =
        || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>();
    list().with_context(|| format!("cannot read {}", directory.display()))
}
