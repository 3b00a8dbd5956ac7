//! Distributions for the fixture's library. The program creates their managed roots once, under
//! Cargo's target directory. Tests share these roots, as projects would.

use std::path::PathBuf;

use super::debian::cached;
use super::library::Library;
use super::{PROGRAM, Scratch};

/// The `build.packages` of every test. A test with a different list would prune the build layers
/// that the other tests use.
pub const PACKAGES: &str = "['automake', 'cmake', 'libtool', 'meson', 'ninja-build', 'zlib1g-dev']";

/// Returns the URL of Debian's archive in the host's apt sources.
pub fn mirror() -> String {
    let script = r#"apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' |
        awk '$2 !~ /-/ && !seen++ { printf "%s", $1 }' >"$OUT/address""#;
    std::fs::read_to_string(cached("mirror", script).join("address")).unwrap()
}

/// Returns a `[distribution]` table. `architectures` is the text inside a TOML list. The suite is
/// trixie for `debian13`, and bookworm for any other name.
pub fn table(name: &str, architectures: &str) -> String {
    let suite = if name == "debian13" { "trixie" } else { "bookworm" };
    format!(
        "\n[distribution.{name}]\nsuite = '{suite}'\narchitectures = [{architectures}]\n\
         sources = ['deb {} {suite} main']\n",
        mirror()
    )
}

/// Returns the directory with the managed roots of debian12 (amd64 and arm64) or debian13 (amd64).
pub fn roots(name: &str) -> PathBuf {
    let (name, architectures) = match name {
        "debian13" => (name, "'amd64'"),
        _ => ("debian12", "'amd64', 'arm64'"),
    };
    let config = shlex::try_quote(&format!("state_dir = '.'{}", table(name, architectures)))
        .unwrap()
        .into_owned();
    // An environment variable that is not valid UTF-8 must not disturb `root create`.
    let script = format!(
        r#"cd "$OUT"; echo {config} >config.toml
        LATIN1=$(printf 'caf\351') '{PROGRAM}' root create --distribution {name}"#
    );
    cached(name, &script).join("distributions").join(name)
}

/// Returns the newest base root of a distribution and an architecture.
pub fn base_root(name: &str, architecture: &str) -> PathBuf {
    let suite = std::fs::read_dir(roots(name)).unwrap().next().unwrap().unwrap().path();
    let entries = std::fs::read_dir(suite.join(architecture)).unwrap();
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.file_name().unwrap().to_string_lossy().starts_with("bare-"))
        .max()
        .unwrap()
}

impl Scratch {
    /// Links the shared roots into the state directory, in place of running `root create`.
    pub fn share_roots(&self, name: &str) {
        std::fs::create_dir_all(self.path("state/distributions")).unwrap();
        std::os::unix::fs::symlink(roots(name), self.path(&format!("state/distributions/{name}")))
            .unwrap();
    }
}

impl Library {
    /// Creates a library that is released for these distributions. Each distribution is given as
    /// its name and its architectures.
    pub fn for_targets(distributions: &[(&str, &str)]) -> Self {
        let library = Self::new();
        library.edit("lib/build.sh", "cc $CFLAGS", "${CC:-cc} $CFLAGS");
        library.push("Take the compiler from the environment", "");
        library.add_distributions("tiny", distributions);
        library
    }

    /// Configures a project to be released for these distributions.
    pub fn add_distributions(&self, project: &str, distributions: &[(&str, &str)]) {
        for (name, architectures) in distributions {
            if !self.read("config.toml").contains(&format!("[distribution.{name}]")) {
                self.append("config.toml", &table(name, architectures));
                self.share_roots(name);
            }
        }
        let names: Vec<_> = distributions.iter().map(|(name, _)| name).collect();
        self.set(&format!("project.{project}"), &format!("distributions = {names:?}"));
        self.set(&format!("project.{project}.build"), &format!("packages = {PACKAGES}"));
    }
}

/// Returns a directory with a mirror of bookworm, for a container without a network. The mirror has
/// the packages for a base root and a build layer, and libnuma-dev.
pub fn small_mirror() -> PathBuf {
    let script = r#"cd "$OUT"; mkdir -p apt/{lists,archives}/partial dists/bookworm/main/binary-amd64
        echo "deb MIRROR bookworm main" >apt/sources.list
        get() { apt-get -qq -oDir::{State,Cache}="$OUT/apt" -oDir::State::status=/dev/null -oAPT::Sandbox::User=root \
            -oDir::Etc::SourceList="$OUT/apt/sources.list" -oDir::Etc::SourceParts=/dev/null "$@"; }
        get update
        get install -d --no-install-recommends '?essential' apt mawk usrmerge build-essential pkg-config libnuma-dev
        get install -d usr-is-merged
        mkdir pool; mv apt/archives/*.deb pool; rm -r apt
        for deb in pool/*%3a*; do mv "$deb" "${deb/\%3a/-}"; done
        index=main/binary-amd64/Packages
        dpkg-scanpackages pool >dists/bookworm/$index 2>/dev/null; cd dists/bookworm
        printf '%s\n' 'Codename: bookworm' "Date: $(date -Ru)" 'Architectures: amd64' 'Components: main' SHA256: \
            " $(sha256sum <$index | cut -c-64) $(wc -c <$index) $index" >Release"#;
    cached("small-mirror", &script.replace("MIRROR", &mirror()))
}

impl Library {
    /// Releases the library for debian12, with build layers and package lists that no other test
    /// shares. `more_sources` are further items for the TOML list of sources.
    pub fn add_own_distribution(&self, architectures: &str, more_sources: &str) {
        let table =
            table("debian12", architectures).replace("main']", &format!("main', {more_sources}]"));
        self.append("config.toml", &table);
        self.set("project.tiny", "distributions = ['debian12']");
        // Each directory has its base root, and the arm64 directory also has the emulator.
        self.sh(&format!(
            r#"for from in {}/bookworm/*; do
                to=state/distributions/debian12/bookworm/${{from##*/}}; mkdir -p $to
                for path in $from/bare-* $from/qemu; do [ ! -e $path ] || cp -a $path $to; done
            done"#,
            roots("debian12").display()
        ));
    }
}
