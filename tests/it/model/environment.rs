//! The real environment of a single project: a library, its servers, and a client of each channel.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use itertools::Itertools;
use serde_json::Value;

use crate::notifications::receiver::Receiver;
use crate::support::distributions::{PACKAGES, table};
use crate::support::library::Library;

/// How many releases a channel retains.
pub const KEEP: usize = 3;
/// How many removable functions the library exports at first.
pub const EXPORTS: usize = 3;

/// The build script. Its first line of output identifies the build.
const BUILD: &str = r#"set -e
echo "built at $(date +%s%N)"
mkdir -p "$DESTDIR$LIBDIR"
cc -I"$DEBWRIGHT_VERSION_DIR" -nostdlib -fPIC -shared -Wl,-soname,libtiny.so.1 \
    -o "$DESTDIR$LIBDIR/libtiny.so.1.0" tiny.c
"#;

/// The parts of the config that operations change.
#[derive(Clone, Default)]
pub struct Settings {
    /// Selects one of the nine gzip levels, in rotation.
    pub compression: u32,
    pub epoch: u32,
    pub minor_version: u32,
    /// The number of the signing key.
    pub key: u32,
}

/// The library's source at one commit.
#[derive(Clone, Default)]
pub struct Source {
    /// The ticket number in the commit's subject. It rises with each commit.
    pub ticket: u64,
    pub is_broken: bool,
    pub removed_exports: usize,
}

/// The hash of each package, by build number and package name.
pub type Releases = BTreeMap<u64, BTreeMap<String, String>>;

pub struct Environment {
    library: Library,
    pub receiver: Receiver,
    /// Either empty, or two names. The oracle tracks the first distribution, which debwright writes
    /// first.
    pub distributions: &'static [&'static str],
}

impl Deref for Environment {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

/// Extracts the build number from a version or a tag.
pub fn build_number(text: &str) -> u64 {
    text.split(['+', '-']).nth(1).and_then(|number| number.parse().ok()).expect(text)
}

impl Environment {
    pub fn new(has_targets: bool) -> Self {
        let distributions: &[_] = if has_targets { &["debian12", "debian13"] } else { &[] };
        let environment =
            Self { library: Library::new(), receiver: Receiver::start(), distributions };
        for name in distributions {
            environment.share_roots(name);
        }
        environment.write("lib/build.sh", BUILD);
        environment.commit(&Source::default());
        environment.generate_key(0);
        environment.sh("sed /END/q /etc/ssl/certs/ca-certificates.crt >one-certificate.pem");
        environment.write("config.toml", environment.config(&Settings::default(), &[0]));
        environment.sh("ln -s lib.git remote.git; touch mirror-is-up; $DEBWRIGHT repo sign");
        environment
    }

    /// Generates the signing key `keys/KEY.asc`.
    pub fn generate_key(&self, key: u32) {
        self.write("keys/config.toml", "state_dir = 'state'");
        self.sh(&format!(
            "cd keys; $DEBWRIGHT repo sign; mv state/keys/apt.asc {key}.asc; rm -r state"
        ));
    }

    /// Returns the text of a config that signs with these keys.
    pub fn config(&self, settings: &Settings, keys: &[u32]) -> String {
        let Settings { compression, epoch, minor_version, .. } = settings;
        let gzip_level = 1 + compression % 9;
        let signing_keys =
            keys.iter().map(|key| format!("{{ key = {{ file = 'keys/{key}.asc' }} }}")).join(", ");
        let repository = self.repository();
        let webhook = self.receiver.table();
        let tables: String = self.distributions.iter().map(|name| table(name, "'amd64'")).collect();
        let targets = match self.distributions {
            [] => String::new(),
            names => format!("distributions = {names:?}\nbuild.packages = {PACKAGES}"),
        };
        format!(
            "state_dir = 'state'
            {tables}
            [project.tiny]
            {targets}
            source = {{ url = 'remote.git', branch = 'main' }}
            version = {{ file = 'versions.hpp', macro = 'TINY_BUILD', \
            base = '1.{minor_version}.0' }}
            build.run = ['sh build.sh']
            verify.install = false
            [project.tiny.package]
            maintainer = 'Tiny Team <tiny@example.com>'
            description = 'tiny test library'
            compression = 'gzip:{gzip_level}'
            epoch = {epoch}
            strip = false
            auto_depends = false
            [apt]
            dir = 'apt'
            keep = {KEEP}
            signing_keys = [{signing_keys}]
            after_publish = 'test -e mirror-is-up; rm -rf mirror; cp -a {repository}/dists mirror'
            {webhook}"
        )
    }

    /// Pushes a commit with this source.
    pub fn commit(&self, source: &Source) {
        let ticket = source.ticket;
        let exports: String = (source.removed_exports..EXPORTS)
            .map(|index| format!("int tiny_{index}(void) {{ return {ticket}; }}\n"))
            .collect();
        let error = if source.is_broken { "#error broken" } else { "" };
        let code = format!(
            "#include \"versions.hpp\"\n\
             int tiny_build(void) {{ return TINY_BUILD; }}\n\
             {exports}// {ticket}\n\
             {error}\n"
        );
        self.write("next.c", code);
        self.push(&format!("KITE-{ticket} - Change it"), "mv ../next.c tiny.c");
    }

    /// Returns the runs in the journal.
    pub fn history(&self) -> Vec<Value> {
        self.json("history -n 1000")["runs"].as_array().unwrap().clone()
    }

    /// Returns the build numbers of the remote's bump commits, oldest first, and of its tags.
    pub fn bumps_and_tags(&self) -> (Vec<u64>, BTreeSet<u64>) {
        let format = "%(trailers:key=Debwright-Version,valueonly)%D";
        let log =
            self.git(&format!("log --reverse --decorate-refs=refs/tags --format='{format}' main"));
        let (tags, bumps): (Vec<_>, Vec<_>) =
            log.lines().filter(|line| !line.is_empty()).partition(|line| line.starts_with("tag: "));
        (
            bumps.into_iter().map(build_number).collect(),
            tags.into_iter().map(build_number).collect(),
        )
    }

    /// Returns the directory of the repository that the oracle tracks.
    pub fn repository(&self) -> String {
        self.distributions.first().map_or("apt".to_owned(), |name| format!("apt/{name}"))
    }

    /// Returns the repository's public key, which must be the same in every distribution.
    pub fn public_key(&self) -> String {
        let key = self.read(&format!("{}/key.asc", self.repository()));
        for name in self.distributions {
            assert_eq!(self.read(&format!("apt/{name}/key.asc")), key);
        }
        key
    }

    /// Returns each channel's current release, for each distribution.
    pub fn current_releases_by_distribution(&self) -> Vec<BTreeMap<String, u64>> {
        let current_releases = |distribution| {
            self.channels_of(Some(distribution))
                .into_iter()
                .filter_map(|(channel, releases)| Some((channel, *releases.keys().last()?)))
                .collect()
        };
        self.distributions.iter().copied().map(current_releases).collect()
    }

    /// Returns the log line that identifies the last build of a target in a run.
    pub fn last_build(&self, run: &Value, target: &str) -> Option<String> {
        let path = self.path(&format!("state/runs/{run}/logs/{}", target.replace('/', "-")));
        let log = std::fs::read_to_string(path).ok()?;
        log.lines().rfind(|line| line.starts_with("built at")).map(String::from)
    }

    /// Returns the releases in each channel of the repository that the oracle tracks.
    pub fn channels(&self) -> BTreeMap<String, Releases> {
        self.channels_of(self.distributions.first().copied())
    }

    fn channels_of(&self, distribution: Option<&str>) -> BTreeMap<String, Releases> {
        let flag = distribution.map(|name| format!("--distribution {name}")).unwrap_or_default();
        let mut channels = BTreeMap::<_, Releases>::new();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        for release in self.json(&format!("repo list {flag}"))["releases"].as_array().unwrap() {
            let packages = release["packages"].as_array().unwrap().iter();
            let hashes = packages.map(|package| (text(&package["name"]), text(&package["sha256"])));
            let build = build_number(&text(&release["version"]));
            let releases = channels.entry(text(&release["channel"])).or_default();
            let duplicate = releases.insert(build, hashes.collect());
            assert!(duplicate.is_none(), "one build number has two versions: {release}");
        }
        channels
    }

    /// Installs the library into an empty root, and returns the build number that apt has chosen.
    /// The client keeps its package lists between installations.
    pub fn install(&self, channel: &str) -> u64 {
        let client = self.path(&format!("clients/{channel}")).display().to_string();
        let apt = self.path(&self.repository()).display().to_string();
        self.write(
            &format!("clients/{channel}/apt.conf"),
            format!(
                r#"Dir "{client}/";
                Dir::State::status "{client}/root/var/lib/dpkg/status";
                Dir::Log "{client}";
                Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";
                Acquire::Languages "none";
                APT::Sandbox::User "root"; APT::Update::Error-Mode "any";
                Dpkg::Use-Pty "false";
                DPkg::Options {{ "--root={client}/root"; "--log=/dev/null";
                    "--force-not-root"; "--force-unsafe-io"; }};"#
            ),
        );
        self.write(
            &format!("clients/{channel}/etc/apt/sources.list"),
            format!("deb [signed-by={apt}/key.asc] copy:{apt} {channel} main\n"),
        );
        let status = self.sh(&format!(
            "cd {client}; export APT_CONFIG=$PWD/apt.conf; rm -rf root
            mkdir -p root/var/lib/dpkg etc/apt/{{apt.conf,preferences}}.d \
            var/{{lib/apt/lists,cache/apt}}
            touch root/var/lib/dpkg/status; apt-get -qq update; apt-get -qq install libtiny-dev >&2
            test -e root/usr/lib/*/libtiny.so; grep -m1 ^Version root/var/lib/dpkg/status"
        ));
        build_number(&status)
    }
}
