//! Finds the paths and devices that the config needs but the systemd unit makes inaccessible.
//!
//! This module reads the unit's files instead of trying to access the paths. The result is then the
//! same inside and outside the service, and is available even if the service cannot start.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use debwright_base::error::Diagnostic;
use debwright_model::config::commit::Land;
use debwright_model::config::source::{self, RemoteUrl};
use debwright_model::config::{Config, SERVICE_ACCOUNT, SYSTEM_CONFIG, Target};
use debwright_repository::Repository;
use nix::unistd::Group;
use walkdir::WalkDir;

const UNIT: &str = "debwright.service";
/// Where systemd looks for units. If several files have the same name, the first one is used.
const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
/// The directories that `ProtectHome` hides.
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];
/// The directories that `PrivateTmp` hides.
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// The number of symbolic links that the kernel follows in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Write,
    Read,
}

/// Reports the lines that the unit lacks for this config.
///
/// Returns `None` if there are none, or if the service does not use this config.
pub fn missing_drop_in(config: &Config) -> Option<Diagnostic> {
    let unit = Unit::parse(&unit_text(config)?);
    let mut lines = unit.lines_for_devices(&required_devices(config));
    lines.extend(unit.lines_for_paths(required_paths(config)));
    if lines.is_empty() {
        return None;
    }
    let problem = Diagnostic::new("the service cannot use some paths or devices of this config")
        .hint(format!("make sure that they exist and that the user {SERVICE_ACCOUNT} may use them"))
        .hint(format!(
            "add these lines with `sudo systemctl edit debwright`, and run \
             `sudo systemctl restart debwright`:\n[Service]\n{}",
            lines.join("\n")
        ));
    Some(problem)
}

/// Whether this is the config of an installed service.
pub fn is_service_config(config: &Config) -> bool {
    unit_text(config).is_some()
}

/// The text of the unit and its drop-ins, in the order in which systemd applies them.
///
/// Returns `None` if the unit is not installed, or if it does not use this config.
fn unit_text(config: &Config) -> Option<String> {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    if real(&config.path) != real(Path::new(SYSTEM_CONFIG)) {
        return None;
    }

    let units = UNIT_DIRECTORIES.map(|directory| Path::new(directory).join(UNIT));
    let mut drop_ins = BTreeMap::new();
    for directory in units.iter().flat_map(|unit| fs::read_dir(unit.with_added_extension("d"))) {
        for entry in directory.flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "conf") {
                drop_ins.entry(entry.file_name()).or_insert(entry.path());
            }
        }
    }

    let mut text = units.iter().find_map(|unit| fs::read_to_string(unit).ok())?;
    for drop_in in drop_ins.values().flat_map(fs::read_to_string) {
        text.push('\n');
        text.push_str(&drop_in);
    }
    Some(text)
}

/// The paths that the service accesses with this config.
fn required_paths(config: &Config) -> Vec<(Access, PathBuf)> {
    let mut written =
        vec![config.state.path().to_owned(), Repository::new(config).dir().to_owned()];
    let mut read = vec![config.path.clone()];

    for project in config.lines_in_order() {
        let source = project.source.as_ref().map(|source| &source.url);
        let header = project.version.as_ref().and_then(|header| header.url.as_ref());
        // The repository with the header gets the bump and the tag, unless nothing is pushed.
        if let Some(path) = header.or(source).and_then(local_path) {
            if project.land() == Land::Local {
                read.push(path);
            } else {
                written.push(path);
            }
        }
        read.extend(source.and_then(local_path));
        if let Some(root) = &project.root
            && let Some(path) = &root.path
        {
            read.push(path.to_path_buf());
        }
        for target in &project.targets {
            if target.executor.is_none() {
                read.extend(target.build.read_only.iter().map(|path| path.to_path_buf()));
            }
            read.extend(target.verify.baseline.iter().map(|path| path.to_path_buf()));
            if tests_locally(target) {
                read.extend(target.verify.read_only.iter().map(|path| path.to_path_buf()));
            }
        }
    }

    read.extend(config.secret_files.iter().cloned());
    for executor in config.executors.values() {
        read.extend(executor.command.iter().flatten().filter_map(|word| as_local_file(word)));
        if executor.slurm.is_some()
            && let Some(slurm_conf) = std::env::var_os("SLURM_CONF")
        {
            read.push(slurm_conf.into());
        }
    }

    let written = written.into_iter().map(|path| (Access::Write, path));
    written.chain(read.into_iter().map(|path| (Access::Read, path))).collect()
}

/// Returns the path if a word of a command names a local file, such as the program or a key.
///
/// The service cannot see into home directories, so any path there is assumed to be a file.
fn as_local_file(word: &str) -> Option<PathBuf> {
    let path = Path::new(word.trim());
    let is_hidden = HOMES.iter().any(|home| path.starts_with(home));
    (path.is_absolute() && (is_hidden || path.is_file())).then(|| path.to_owned())
}

/// Whether the target's smoke tests run locally, and not on an executor.
fn tests_locally(target: &Target) -> bool {
    target.executor.is_none() && target.verify.executor.is_none()
}

/// The devices that local smoke tests use.
fn required_devices(config: &Config) -> BTreeSet<&Path> {
    let targets = config.lines_in_order().into_iter().flat_map(|project| &project.targets);
    let local = targets.filter(|target| tests_locally(target));
    local.flat_map(|target| &target.verify.devices).map(|device| &**device).collect()
}

/// The groups that a user must belong to in order to use a device, or the devices in a directory.
///
/// Inside the service, this finds nothing until the device is bound into the unit.
fn groups_of(device: &Path) -> impl Iterator<Item = String> {
    let nodes =
        WalkDir::new(device).into_iter().flatten().flat_map(|entry| entry.path().metadata());
    let restricted = nodes.filter(|node| {
        let is_open_to_all = node.mode() & 0o006 == 0o006;
        node.file_type().is_char_device() && !is_open_to_all && node.gid() != 0
    });
    restricted.filter_map(|node| Some(Group::from_gid(node.gid().into()).ok()??.name))
}

fn local_path(url: &RemoteUrl) -> Option<PathBuf> {
    source::local_path(url.resolve().ok()?.expose())
}

/// A unit's settings. Each has the words that were assigned to it since its last empty assignment.
struct Unit(BTreeMap<String, Vec<String>>);

impl Unit {
    fn parse(text: &str) -> Self {
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        let lines: Vec<_> =
            text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).collect();
        let text = lines.join("\n").replace("\\\n", " ").replace("%%", "%");
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let words = settings.entry(key.trim().to_owned()).or_default();
            match value.trim() {
                "" => words.clear(),
                value => words.extend(shlex::split(value).unwrap_or_default()),
            }
        }
        Self(settings)
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.get(key).into_iter().flatten().map(String::as_str)
    }

    /// Whether the last word of the setting is one of these values.
    fn is_set_to(&self, key: &str, values: &[&str]) -> bool {
        self.words(key).last().is_some_and(|value| values.contains(&value))
    }

    /// Whether the setting lists this path or one of its parent directories.
    ///
    /// An entry is a path or a `source:destination` pair.
    fn lists(&self, key: &str, path: &Path) -> bool {
        self.words(key).map(|word| word.trim_start_matches(['-', '+'])).any(|word| {
            let destination = word.split(':').nth(1).unwrap_or(word);
            [word, destination].iter().any(|top| top.starts_with('/') && path.starts_with(top))
        })
    }

    /// Whether the unit hides the path, unless a bind mount exposes it.
    fn hides(&self, path: &Path) -> bool {
        let under =
            |directories: &[&str]| directories.iter().any(|directory| path.starts_with(directory));
        (under(&HOMES) && self.is_set_to("ProtectHome", &["tmpfs", "yes", "true"]))
            || (under(&TEMPORARY) && self.is_set_to("PrivateTmp", &["yes", "true"]))
    }

    /// The setting that has to list this path, unless the path is usable already.
    fn missing_setting(&self, access: Access, path: &Path) -> Option<&'static str> {
        let in_state = |name| path.starts_with(Path::new("/var/lib").join(name));
        if self.lists("BindPaths", path) || self.words("StateDirectory").any(in_state) {
            return None;
        }
        let is_hidden = self.hides(path);
        let key = match access {
            Access::Write if is_hidden => "BindPaths",
            Access::Write if self.is_set_to("ProtectSystem", &["strict"]) => "ReadWritePaths",
            Access::Read if is_hidden => "BindReadOnlyPaths",
            _ => return None,
        };
        if self.lists(key, path) { None } else { Some(key) }
    }

    /// Follows symbolic links as the service would.
    ///
    /// Links inside a hidden directory are left alone, because the bind mount resolves them.
    fn resolve(&self, path: &Path, links_left: usize) -> PathBuf {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => {
                    real.pop();
                }
                part => real.push(part),
            }
            if links_left > 0
                && !self.hides(&real)
                && let Ok(target) = real.read_link()
            {
                real.pop();
                real = self.resolve(&real.join(target), links_left - 1);
            }
        }
        real
    }

    /// The lines that the unit needs for access to these devices.
    ///
    /// The unit has a private /dev. A device must be bound into it, even if `DeviceAllow` allows
    /// every kind of device.
    fn lines_for_devices(&self, devices: &BTreeSet<&Path>) -> Vec<String> {
        let mut lines = BTreeSet::new();
        for device in devices {
            if self.is_set_to("PrivateDevices", &["yes", "true"]) {
                if !self.lists("BindPaths", device) {
                    lines.insert(format!("BindPaths={}", quoted(device)));
                }
                if self.words("DeviceAllow").next().is_none() {
                    lines.insert("DeviceAllow=char-* rw".to_owned());
                }
            }
            for group in groups_of(device) {
                if !self.words("SupplementaryGroups").any(|listed| listed == group) {
                    lines.insert(format!("SupplementaryGroups={group}"));
                }
            }
        }
        lines.into_iter().collect()
    }

    /// The lines that the unit needs for access to these paths.
    fn lines_for_paths(mut self, paths: Vec<(Access, PathBuf)>) -> Vec<String> {
        // Sorting puts a directory before its contents, which then need no lines of their own.
        let paths: BTreeSet<_> =
            paths.iter().map(|(access, path)| (*access, self.resolve(path, MAX_LINKS))).collect();
        let mut lines = Vec::new();
        for (access, path) in paths {
            if let Some(key) = self.missing_setting(access, &path) {
                lines.push(format!("{key}={}", quoted(&path)));
                self.0.entry(key.to_owned()).or_default().push(path.display().to_string());
            }
        }
        lines
    }
}

/// Formats a path as a word of a unit file.
///
/// The `-` prefix lets the service start, and serve its other projects, while the path is missing.
fn quoted(path: &Path) -> String {
    let word = format!("-{}", path.display()).replace('%', "%%");
    if word.contains([' ', '\t', ':', '"', '\'', '\\']) {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHIPPED: &str = include_str!("../../systemd/debwright.service");

    fn lines(config: &str, drop_in: &str) -> Vec<String> {
        let config = format!("state_dir = '/var/lib/debwright'\n{config}");
        let config = Config::from_text(&config, Path::new("/etc/example/config.toml")).unwrap();
        Unit::parse(&format!("{SHIPPED}{drop_in}")).lines_for_paths(required_paths(&config))
    }

    #[test]
    fn each_path_gets_the_least_access_that_serves_it_and_only_once() {
        let config = "apt.dir = '../../srv/100% apt'
            [project.a]
            source.url = 'file:///home/dev/source.git'
            version = { url = '/var/tmp/a:b.git', file = 'v.h', macro = 'V', base = '1.0.0' }
            build.read_only = ['/opt/sdk', '/home/dev/sdk/lib', '/home/dev/sdk', '/homely']
            [project.b]
            source.url = 'git@git.example.com:/home/git/b.git'";
        let wanted = [
            r#"ReadWritePaths="-/srv/100%% apt""#,
            r#"BindPaths="-/var/tmp/a:b.git""#,
            "BindReadOnlyPaths=-/home/dev/sdk",
            "BindReadOnlyPaths=-/home/dev/source.git",
        ];
        assert_eq!(lines(config, ""), wanted);
        assert_eq!(lines(config, &wanted.join("\n")), [""; 0]);
    }

    #[test]
    fn a_drop_in_that_is_spelled_differently_is_recognised() {
        let needed = |drop_in| !lines("apt.dir = '/srv/www/apt'", drop_in).is_empty();
        assert!(!needed("ReadWritePaths = /opt \\\n  /srv/www/"));
        assert!(!needed("BindPaths=/data:/srv/www:rbind"));
        assert!(!needed("ProtectSystem=full"));
        assert!(needed("ReadWritePaths=/srv/www\nReadWritePaths="));
        assert!(needed("# ReadWritePaths=/srv/www\nBindReadOnlyPaths=/srv"));
    }

    #[test]
    fn a_symbolic_link_is_resolved_to_its_target() {
        let directory = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/srv/elsewhere", directory.path().join("link")).unwrap();
        let config = format!("apt.dir = '{}/link/apt'", directory.path().display());
        assert_eq!(
            lines(&config, "PrivateTmp=no\nProtectHome=no"),
            ["ReadWritePaths=-/srv/elsewhere/apt"]
        );
    }
}
