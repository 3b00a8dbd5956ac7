//! Real Debian roots and packages. They are fetched once from this machine's apt sources and kept
//! under Cargo's target directory; tests see a root only through a throw-away overlay.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Ran, Scratch};

/// Debian 12 with systemd, a compiler, pkg-config and gdb.
pub fn bookworm() -> PathBuf {
    root(
        "bookworm",
        "systemd,systemd-sysv,dbus,bubblewrap,procps,git,ca-certificates,gcc,libc6-dev,make,pkgconf,gdb-minimal,mmdebstrap",
    )
}

/// A bare Debian 13, whose apt checks signatures with sqv.
pub fn trixie() -> PathBuf {
    root("trixie", "apt")
}

/// Debian 12 or 13 with systemd, and with every build system for C and C++.
pub fn builder(suite: &str) -> PathBuf {
    root(
        suite,
        "systemd,systemd-sysv,dbus,passwd,bubblewrap,procps,git,ca-certificates,build-essential,ccache,cmake,ninja-build,meson,autoconf,automake,libtool,pkgconf",
    )
}

/// `packages` has commas between the names.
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

/// A directory with these packages of Debian's own, named as `apt-get download` names them.
pub fn download(packages: &str) -> PathBuf {
    // Container images turn apt's cache off, and each call then reads all lists for seconds.
    let options = "-o APT::Sandbox::User=root -o Dir::Cache::pkgcache=$PWD/../pkgcache.bin";
    cached("debs", &format!(r#"cd "$OUT"; apt-get -qq {options} download {packages}"#))
}

/// A directory with these packages, and all that they need beyond [`bookworm`].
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

/// A directory that `script` fills once, as `$OUT`.
pub fn cached(name: &str, script: &str) -> PathBuf {
    use sha2::Digest;
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let directory =
        cache.join(format!("{name}-{}", &hex::encode(sha2::Sha256::digest(script))[..12]));
    std::fs::create_dir_all(cache).unwrap();
    let lock = std::fs::File::create(directory.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !directory.exists() {
        let partial = directory.with_extension("partial");
        let script = format!(r#"rm -rf --one-file-system "$OUT"; mkdir "$OUT"; {script}"#);
        Ran::of(Command::new("bash").args(["-euc", &script]).env("OUT", &partial)).ok();
        std::fs::rename(partial, &directory).unwrap();
    }
    directory.canonicalize().unwrap()
}

impl Scratch {
    /// Runs a script as root in a throw-away overlay of `root`, with this directory at `/mnt` as the
    /// working directory. It has no network; the root's own apt sources are switched off.
    pub fn in_root(&self, root: &Path, script: &str) -> Ran {
        let setup = r#"echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/9test; : >/etc/apt/sources.list"#;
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
