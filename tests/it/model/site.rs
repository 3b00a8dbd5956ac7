//! The real things that a sequence plays with: a library, its servers, and a client of each channel.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use serde_json::Value;

use crate::notifications::receiver::Receiver;
use crate::support::distributions::{PACKAGES, table};
use crate::support::library::Library;

pub const KEEP: usize = 3;
pub const EXPORTS: usize = 3;

const BUILD: &str = r#"set -e
echo "built at $(date +%s%N)"
mkdir -p "$DESTDIR$LIBDIR"
cc -I"$DEBWRIGHT_VERSION_DIR" -nostdlib -fPIC -shared -Wl,-soname,libtiny.so.1 -o "$DESTDIR$LIBDIR/libtiny.so.1.0" tiny.c
"#;

/// What the config says.
#[derive(Clone, Default)]
pub struct Settings {
    pub level: u32,
    pub epoch: u32,
    pub minor: u32,
    pub key: u32,
}

#[derive(Clone, Default)]
pub struct Source {
    /// The number of the newest commit's ticket.
    pub ticket: u64,
    pub broken: bool,
    /// How many of the exports are gone.
    pub removed: usize,
}

/// Each package's hash by its name, for each build number.
pub type Offers = BTreeMap<u64, BTreeMap<String, String>>;

pub struct Site {
    library: Library,
    pub receiver: Receiver,
    /// None, or two. The model follows the first, which is written first.
    pub distributions: &'static [&'static str],
}

impl Deref for Site {
    type Target = Library;

    fn deref(&self) -> &Library {
        &self.library
    }
}

/// Of a version or a tag.
pub fn build_number(text: &str) -> u64 {
    text.split(['+', '-']).nth(1).and_then(|number| number.parse().ok()).expect(text)
}

impl Site {
    pub fn new(has_targets: bool) -> Self {
        let distributions: &[_] = if has_targets { &["debian12", "debian13"] } else { &[] };
        let site = Self { library: Library::new(), receiver: Receiver::start(), distributions };
        distributions.iter().for_each(|name| site.share_roots(name));
        site.write("lib/build.sh", BUILD);
        site.commit(&Source::default());
        site.make_key(0);
        site.sh("sed /END/q /etc/ssl/certs/ca-certificates.crt >one-certificate.pem");
        site.write("config.toml", site.config(&Settings::default(), &[0]));
        site.sh("ln -s lib.git remote.git; touch mirror-is-up; $DEBWRIGHT repo sign");
        site
    }

    pub fn make_key(&self, key: u32) {
        self.write("keys/config.toml", "state_dir = 'state'");
        self.sh(&format!(
            "cd keys; $DEBWRIGHT repo sign; mv state/keys/apt.asc {key}.asc; rm -r state"
        ));
    }

    pub fn config(&self, Settings { level, epoch, minor, .. }: &Settings, keys: &[u32]) -> String {
        let keys = keys.iter().map(|key| format!("{{ key = {{ file = 'keys/{key}.asc' }} }}"));
        let tables =
            String::from_iter(self.distributions.iter().map(|name| table(name, "'amd64'")));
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
            version = {{ file = 'versions.hpp', macro = 'TINY_BUILD', base = '1.{minor}.0' }}
            build.run = ['sh build.sh']
            verify.install = false
            [project.tiny.package]
            maintainer = 'Tiny Team <tiny@example.com>'
            description = 'tiny test library'
            compression = 'gzip:{}'
            epoch = {epoch}
            strip = false
            auto_depends = false
            [apt]
            dir = 'apt'
            keep = {KEEP}
            signing_keys = [{}]
            after_publish = 'test -e mirror-is-up; rm -rf mirror; cp -a {}/dists mirror'
            {}",
            1 + level % 9,
            Vec::from_iter(keys).join(", "),
            self.repository(),
            self.receiver.table()
        )
    }

    pub fn commit(&self, Source { ticket, broken, removed }: &Source) {
        let exports =
            (*removed..EXPORTS).map(|n| format!("int tiny_{n}(void) {{ return {ticket}; }}\n"));
        let fault = if *broken { "#error broken" } else { "" };
        self.write(
            "next.c",
            format!(
                "#include \"versions.hpp\"\nint tiny_build(void) {{ return TINY_BUILD; }}\n{}// {ticket}\n{fault}\n",
                String::from_iter(exports)
            ),
        );
        self.push(&format!("KITE-{ticket} - Change it"), "mv ../next.c tiny.c");
    }

    /// The build numbers of the bump commits, the oldest first, and those of the tags.
    pub fn remote(&self) -> (Vec<u64>, BTreeSet<u64>) {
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

    /// The directory of the one that the model follows.
    pub fn repository(&self) -> String {
        self.distributions.first().map_or("apt".to_owned(), |name| format!("apt/{name}"))
    }

    /// It is the same in every distribution.
    pub fn public_key(&self) -> String {
        let key = self.read(&format!("{}/key.asc", self.repository()));
        assert!(self.distributions.iter().all(|it| self.read(&format!("apt/{it}/key.asc")) == key));
        key
    }

    /// Each channel's newest release, for each distribution.
    pub fn newest_everywhere(&self) -> Vec<BTreeMap<String, u64>> {
        let newest = |(name, offers): (String, Offers)| Some((name, *offers.keys().last()?));
        let of = |name| self.channels_of(Some(name)).into_iter().filter_map(newest).collect();
        self.distributions.iter().map(of).collect()
    }

    /// The line by which a target's last build can be told from any other.
    pub fn last_build(&self, run: &Value, target: &str) -> Option<String> {
        let log = self.path(&format!("state/runs/{run}/logs/{}", target.replace('/', "-")));
        std::fs::read_to_string(log)
            .ok()?
            .lines()
            .rfind(|it| it.starts_with("built at"))
            .map(String::from)
    }

    pub fn channels(&self) -> BTreeMap<String, Offers> {
        self.channels_of(self.distributions.first())
    }

    fn channels_of(&self, distribution: Option<&&str>) -> BTreeMap<String, Offers> {
        let flag = distribution.map(|name| format!("--distribution {name}")).unwrap_or_default();
        let mut channels = BTreeMap::<_, Offers>::new();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        for release in self.json(&format!("repo list {flag}"))["releases"].as_array().unwrap() {
            let packages = release["packages"].as_array().unwrap().iter();
            let hashes = packages.map(|package| (text(&package["name"]), text(&package["sha256"])));
            let offers = channels.entry(text(&release["channel"])).or_default();
            let known = offers.insert(build_number(&text(&release["version"])), hashes.collect());
            assert!(known.is_none(), "one number has two versions: {release}");
        }
        channels
    }

    /// The build number that apt installs into an empty root. Its lists stay from call to call.
    pub fn install(&self, channel: &str) -> u64 {
        let (top, apt) = (self.path(&format!("clients/{channel}")), self.path(&self.repository()));
        let (top, apt) = (top.display(), apt.display());
        self.write(
            &format!("clients/{channel}/apt.conf"),
            format!(
                r#"Dir "{top}/"; Dir::State::status "{top}/root/var/lib/dpkg/status"; Dir::Log "{top}";
                Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache ""; Acquire::Languages "none";
                APT::Sandbox::User "root"; APT::Update::Error-Mode "any"; Dpkg::Use-Pty "false";
                DPkg::Options {{ "--root={top}/root"; "--log=/dev/null"; "--force-not-root"; "--force-unsafe-io"; }};"#
            ),
        );
        self.write(
            &format!("clients/{channel}/etc/apt/sources.list"),
            format!("deb [signed-by={apt}/key.asc] copy:{apt} {channel} main\n"),
        );
        let status = self.sh(&format!(
            "cd {top}; export APT_CONFIG=$PWD/apt.conf; rm -rf root
            mkdir -p root/var/lib/dpkg etc/apt/{{apt.conf,preferences}}.d var/{{lib/apt/lists,cache/apt}}
            touch root/var/lib/dpkg/status; apt-get -qq update; apt-get -qq install libtiny-dev >&2
            test -e root/usr/lib/*/libtiny.so; grep -m1 ^Version root/var/lib/dpkg/status"
        ));
        build_number(&status)
    }
}
