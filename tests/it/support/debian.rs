//! Real Debian roots and packages. They are fetched once from the host's apt sources, and kept
//! under Cargo's target directory. Tests see a root only through a temporary overlay.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};

use super::{Ran, Scratch};

/// Debian 12 with systemd, a compiler, pkg-config and gdb.
pub fn bookworm() -> PathBuf {
    root(
        "bookworm",
        "systemd,systemd-sysv,dbus,bubblewrap,procps,git,ca-certificates,gcc,libc6-dev,make,\
         pkgconf,gdb-minimal,mmdebstrap",
    )
}

/// A minimal Debian 13, whose apt checks signatures with sqv.
pub fn trixie() -> PathBuf {
    root("trixie", "apt")
}

/// Debian 12 or 13 with systemd, and with every build system for C and C++.
pub fn builder(suite: &str) -> PathBuf {
    root(
        suite,
        "systemd,systemd-sysv,dbus,passwd,bubblewrap,procps,git,ca-certificates,build-essential,\
         ccache,cmake,ninja-build,meson,autoconf,automake,libtool,pkgconf",
    )
}

/// Returns a root of the suite that contains `packages`, which is a comma-separated list.
pub fn root(suite: &str, packages: &str) -> PathBuf {
    cached(
        &format!("root-{suite}"),
        &format!(
            r#"sources=$(apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' | sort -u)
            main=$(awk '$2 !~ /-/ {{ print $1; exit }}' <<<"$sources")
            security=$(awk '$2 ~ /-security$/ {{ print $1; exit }}' <<<"$sources")
            unshare -m mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
                --include={packages} {suite} "$OUT" \
                "deb $main {suite} main" "deb $security {suite}-security main""#
        ),
    )
}

/// Returns a directory with these Debian packages, named as `apt-get download` names them.
pub fn download(packages: &str) -> PathBuf {
    // Container images turn apt's cache off. Without a cache, each command takes seconds to read
    // the package lists.
    let options = "-o APT::Sandbox::User=root -o Dir::Cache::pkgcache=$PWD/../pkgcache.bin";
    cached("debs", &format!(r#"cd "$OUT"; apt-get -qq {options} download {packages}"#))
}

/// Returns a directory with these packages, and with the dependencies that [`bookworm`] lacks.
pub fn download_for_bookworm(packages: &str) -> PathBuf {
    cached(
        "debs",
        &format!(
            r#"apt-get -qq install --download-only --no-install-recommends {packages} \
                -o APT::Sandbox::User=root -o Debug::NoLocking=1 -o Dir::Cache::archives="$OUT" \
                -o Dir::Cache::pkgcache= -o Dir::State::status={}/var/lib/dpkg/status"#,
            bookworm().display()
        ),
    )
}

/// Returns a directory that `script` has filled. The script finds the directory as `$OUT`.
///
/// The script runs only once: a file lock keeps test processes apart, and later test runs reuse the
/// directory until the text of the script changes.
pub fn cached(name: &str, script: &str) -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let digest = hex::encode(Sha256::digest(script));
    let directory = cache.join(format!("{name}-{}", &digest[..12]));

    fs::create_dir_all(cache).unwrap();
    let lock = File::create(directory.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !directory.exists() {
        let partial = directory.with_extension("partial");
        let script = format!(r#"rm -rf --one-file-system "$OUT"; mkdir "$OUT"; {script}"#);
        Ran::of(Command::new("bash").args(["-euc", &script]).env("OUT", &partial)).ok();
        fs::rename(partial, &directory).unwrap();
    }
    directory.canonicalize().unwrap()
}

impl Scratch {
    /// Runs a script as root in a temporary overlay of `root`. This directory is mounted at `/mnt`,
    /// and is the working directory. There is no network, and the root's apt sources are disabled.
    pub fn in_root(&self, root: &Path, script: &str) -> Ran {
        let setup = "echo 'APT::Sandbox::User \"root\";' >/etc/apt/apt.conf.d/9test; \
                     : >/etc/apt/sources.list";
        let mut command = self.command("bwrap");
        command
            .args("--unshare-all --uid 0 --gid 0 --die-with-parent --overlay-src".split(' '))
            .arg(root);
        command
            .args("--tmp-overlay / --dev /dev --proc /proc --bind".split(' '))
            .arg(self.path(""));
        command.args(
            "/mnt --chdir /mnt --setenv HOME /root --setenv DEBIAN_FRONTEND noninteractive"
                .split(' '),
        );
        Ran::of(command.args(["bash", "-euo", "pipefail", "-c", &format!("{setup}\n{script}")]))
    }
}
