//! The paths that the service's config needs and its systemd unit hides or makes read-only.
//!
//! The unit's files are read rather than the paths tried, so that the answer is the same inside the
//! service and outside, also while the service cannot start.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use debwright_model::config::commit::Land;
use debwright_model::config::source::{self, RemoteUrl};
use debwright_model::config::{Config, SERVICE_ACCOUNT, SYSTEM_CONFIG};
use debwright_repository::Repository;
use nix::unistd::Group;

const UNIT: &str = "debwright.service";
/// Where systemd looks for units. The first file of a name counts.
const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Write,
    Read,
}

/// What to add to the unit, if this is the service's config and the unit stands in its way.
pub fn missing_drop_in(config: &Config) -> Option<String> {
    let unit = Unit::parse(&text_for(config)?);
    let lines = [unit.lines_for_devices(&devices(config)), unit.lines_for(needs(config))].concat();
    (!lines.is_empty()).then(|| {
        format!(
            "the service cannot use some paths or devices of this config. Make sure that they exist and that the user \
             {SERVICE_ACCOUNT} may use them,\nadd these lines with `sudo systemctl edit debwright`, and run \
             `sudo systemctl restart debwright`:\n[Service]\n{}",
            lines.join("\n")
        )
    })
}

/// Whether this is the config of an installed service.
pub fn serves(config: &Config) -> bool {
    text_for(config).is_some()
}

/// The unit and its drop-ins, in the order in which systemd applies them, if it runs this config.
fn text_for(config: &Config) -> Option<String> {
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
    let unit = units.iter().find_map(|unit| fs::read_to_string(unit).ok())?;
    Some(drop_ins.values().flat_map(fs::read_to_string).fold(unit, |all, more| all + "\n" + &more))
}

fn needs(config: &Config) -> Vec<(Access, PathBuf)> {
    let mut written =
        vec![config.state.path().to_owned(), Repository::new(config).dir().to_owned()];
    let mut read = vec![config.path.clone()];
    for project in config.projects.values() {
        let source = project.source.as_ref().map(|source| &source.url);
        let header = project.version.as_ref().and_then(|header| header.url.as_ref());
        let needed = if project.land() == Land::Local { &mut read } else { &mut written };
        needed.extend(header.or(source).and_then(local_path));
        read.extend(source.and_then(local_path));
        let root = project.root.iter().flat_map(|root| &root.path);
        let targets = project.targets.iter();
        let paths = targets
            .flat_map(|it| {
                it.build
                    .read_only
                    .iter()
                    .filter(|_| it.executor.is_none())
                    .chain(&it.verify.baseline)
            })
            .chain(root);
        let tested_here = project.targets.iter().filter(|target| tests_locally(target));
        let for_tests = tested_here.flat_map(|target| &target.verify.read_only);
        read.extend(paths.chain(for_tests).map(|path| path.to_path_buf()));
    }
    read.extend(config.secret_files.iter().cloned());
    for executor in config.executors.values() {
        read.extend(executor.command.iter().flatten().flat_map(|word| file_among(word)));
        let slurm_conf = std::env::var_os("SLURM_CONF").filter(|_| executor.slurm.is_some());
        read.extend(slurm_conf.map(PathBuf::from));
    }
    let written = written.into_iter().map(|path| (Access::Write, path));
    written.chain(read.into_iter().map(|path| (Access::Read, path))).collect()
}

/// A word of a command that names a file on this machine, such as the program or a key. What the
/// unit hides from us may be one.
fn file_among(word: &str) -> Option<PathBuf> {
    let path = Path::new(word.trim());
    let is_hidden = HOMES.iter().any(|home| path.starts_with(home));
    (path.is_absolute() && (is_hidden || path.is_file())).then(|| path.to_owned())
}

/// Whether the target's smoke tests run on this machine.
fn tests_locally(target: &debwright_model::config::Target) -> bool {
    target.executor.is_none() && target.verify.executor.is_none()
}

/// Those of the smoke tests that run on this machine.
fn devices(config: &Config) -> BTreeSet<&Path> {
    let targets = config.projects.values().flat_map(|project| &project.targets);
    let local = targets.filter(|target| tests_locally(target));
    local.flat_map(|target| &target.verify.devices).map(|device| &**device).collect()
}

/// Those that it takes to use a device, or the devices in a directory. The service sees them only once
/// they are bound.
fn groups_of(device: &Path) -> impl Iterator<Item = String> {
    let nodes =
        walkdir::WalkDir::new(device).into_iter().flatten().flat_map(|it| it.path().metadata());
    let closed = nodes.filter(|it| {
        it.file_type().is_char_device() && it.mode() & 0o006 != 0o006 && it.gid() != 0
    });
    closed.filter_map(|node| Some(Group::from_gid(node.gid().into()).ok()??.name))
}

fn local_path(url: &RemoteUrl) -> Option<PathBuf> {
    source::local_path(url.resolve().ok()?.expose())
}

/// The words of each setting since it was last emptied.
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

    fn is(&self, key: &str, values: &[&str]) -> bool {
        self.words(key).last().is_some_and(|value| values.contains(&value))
    }

    /// Whether a list of paths, or of `source:destination` pairs, has this one or a directory above it.
    fn lists(&self, key: &str, path: &Path) -> bool {
        self.words(key).map(|word| word.trim_start_matches(['-', '+'])).any(|word| {
            let destination = word.split(':').nth(1).unwrap_or(word);
            [word, destination].iter().any(|top| top.starts_with('/') && path.starts_with(top))
        })
    }

    fn covers(&self, path: &Path) -> bool {
        let under =
            |directories: &[&str]| directories.iter().any(|directory| path.starts_with(directory));
        under(&HOMES) && self.is("ProtectHome", &["tmpfs", "yes", "true"])
            || under(&TEMPORARY) && self.is("PrivateTmp", &["yes", "true"])
    }

    /// The setting that has to list this path, unless the path is usable already.
    fn lacks(&self, access: Access, path: &Path) -> Option<&'static str> {
        let in_state = |name| path.starts_with(Path::new("/var/lib").join(name));
        if self.lists("BindPaths", path) || self.words("StateDirectory").any(in_state) {
            return None;
        }
        match (access, self.covers(path)) {
            (Access::Write, true) => Some("BindPaths"),
            (Access::Write, false) if self.is("ProtectSystem", &["strict"]) => {
                Some("ReadWritePaths")
            }
            (Access::Read, true) => Some("BindReadOnlyPaths"),
            _ => None,
        }
        .filter(|key| !self.lists(key, path))
    }

    /// Follows links as the service does: up to a covered directory, where a bind mount follows the rest.
    fn resolve(&self, path: &Path, links_left: usize) -> PathBuf {
        let mut real = PathBuf::new();
        for part in path.components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                part => real.push(part),
            }
            if links_left > 0
                && !self.covers(&real)
                && let Ok(target) = real.read_link()
            {
                real.pop();
                real = self.resolve(&real.join(target), links_left - 1);
            }
        }
        real
    }

    /// The unit has a /dev of its own. What is not bound into it stays out of reach, also where all
    /// kinds of device are allowed.
    fn lines_for_devices(&self, devices: &BTreeSet<&Path>) -> Vec<String> {
        let mut lines = BTreeSet::new();
        for device in devices {
            if self.is("PrivateDevices", &["yes", "true"]) {
                let (is_bound, is_allowed) =
                    (self.lists("BindPaths", device), self.words("DeviceAllow").next().is_some());
                lines.extend((!is_bound).then(|| format!("BindPaths={}", quoted(device))));
                lines.extend((!is_allowed).then(|| "DeviceAllow=char-* rw".to_owned()));
            }
            let groups = groups_of(device)
                .filter(|it| !self.words("SupplementaryGroups").any(|has| has == it));
            lines.extend(groups.map(|group| format!("SupplementaryGroups={group}")));
        }
        lines.into_iter().collect()
    }

    fn lines_for(mut self, needs: Vec<(Access, PathBuf)>) -> Vec<String> {
        // In this order, a line for a directory makes those for what is in it needless.
        let needs: BTreeSet<_> =
            needs.iter().map(|(access, path)| (*access, self.resolve(path, MAX_LINKS))).collect();
        let mut lines = Vec::new();
        for (access, path) in needs {
            if let Some(key) = self.lacks(access, &path) {
                lines.push(format!("{key}={}", quoted(&path)));
                self.0.entry(key.to_owned()).or_default().push(path.display().to_string());
            }
        }
        lines
    }
}

/// The `-` lets the service start, and serve its other projects, while the path is missing.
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
        Unit::parse(&format!("{SHIPPED}{drop_in}")).lines_for(needs(&config))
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
    fn a_drop_in_in_the_operators_own_words_counts() {
        let needed = |drop_in| !lines("apt.dir = '/srv/www/apt'", drop_in).is_empty();
        assert!(!needed("ReadWritePaths = /opt \\\n  /srv/www/"));
        assert!(!needed("BindPaths=/data:/srv/www:rbind"));
        assert!(!needed("ProtectSystem=full"));
        assert!(needed("ReadWritePaths=/srv/www\nReadWritePaths="));
        assert!(needed("# ReadWritePaths=/srv/www\nBindReadOnlyPaths=/srv"));
    }

    #[test]
    fn a_link_counts_as_the_place_that_it_leads_to() {
        let directory = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/srv/elsewhere", directory.path().join("link")).unwrap();
        let config = format!("apt.dir = '{}/link/apt'", directory.path().display());
        assert_eq!(
            lines(&config, "PrivateTmp=no\nProtectHome=no"),
            ["ReadWritePaths=-/srv/elsewhere/apt"]
        );
    }
}
