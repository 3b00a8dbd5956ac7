//! Making a build layer: a copy of the bare root of the builder's kind, brought up to date, with a
//! compiler for the target and the project's build packages.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_sandbox::{Binfmt, CROSS_TOOLS, Sandbox};
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::generations::Held;
use super::mirror::Mirror;
use super::spec::RootSpec;
use crate::Unresolved;

const CCACHE: &str = "ccache";
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Its argument is the target's architecture. No daemon is started, and no manual indexed.
const INSTALL: &str = r#"dpkg --add-architecture "$1"
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
echo 'man-db man-db/auto-update boolean false' | debconf-set-selections || :
apt-get -q -y -oDpkg::Use-Pty=false --no-install-recommends --allow-downgrades install ./*.deb"#;

/// Stands in for ldd, which would have to start the foreign loader.
const LDD: &str = r#"#!/bin/sh
[ "$1" != -r ] || { bind='-E LD_WARN=yes -E LD_BIND_NOW=yes'; shift; }
for loader in /usr/lib/TRIPLET/ld*.so.?; do :; done
exec "${0%/*}/qemu" -E LD_TRACE_LOADED_OBJECTS=1 $bind "$loader" "$1"
"#;

/// Layers of one kind were asked to hold the same.
pub fn kind(wanted: &RootSpec, base: &Held, packages: &BTreeSet<String>) -> String {
    let inputs = serde_json::json!([base.made, wanted.sources, packages]);
    format!("layer-{:.12}", hex::encode(Sha256::digest(inputs.to_string())))
}

/// Whether a root is a layer that no build will use again.
pub fn is_stale(kind: &str, made: Timestamp) -> bool {
    kind.starts_with("layer-") && Timestamp::now().duration_since(made) >= WEEK
}

pub fn make(
    wanted: &RootSpec,
    base: &Path,
    mirror: &Mirror,
    binfmt: Option<&Binfmt>,
    work: &Path,
    stop: &Stop,
) -> Result<()> {
    mirror.update()?;
    let files =
        mirror.for_layer(base, wanted.builder, &packages(wanted, mirror)?).map_err(|error| {
            if error.is::<Unresolved>() {
                error.context("build.packages cannot be installed")
            } else {
                error
            }
        })?;
    let (root, debs) = (work.join("root"), work.join("debs"));
    fs::create_dir(&debs, 0o700)?;
    for (number, file) in files.iter().enumerate() {
        std::fs::hard_link(file, debs.join(format!("{number}.deb")))
            .with_context(|| format!("apt has not downloaded {}", file.display()))?;
    }
    let mut copy = Command::new("cp");
    copy.env("PATH", SYSTEM_PATH).args(["-a", "--reflink=auto"]).args([base, &root]);
    Supervised::new(copy, stop).text().context("cannot copy the bare root")?;
    install(wanted, binfmt, &root, &debs, stop)?;
    if wanted.is_cross() {
        add_cross_tools(wanted, &root)?;
    }
    Ok(())
}

/// As apt is to be asked for them. In a cross build, libraries are the target's and tools are ours.
fn packages(wanted: &RootSpec, mirror: &Mirror) -> Result<Vec<String>> {
    let bare_name = |it: &str| it.split([':', '=', '/']).next().unwrap_or_default().to_owned();
    let names = Vec::from_iter(wanted.packages.iter().map(|package| bare_name(package)));
    let (target, mut all) = (wanted.architecture.name, vec!["build-essential".to_owned()]);
    // The gates try pkg-config files.
    if !names.iter().any(|name| name == "pkgconf" || name == "pkg-config") {
        all.push("pkg-config".to_owned());
    }
    let known = mirror.describe(&[&names[..], &[CCACHE.to_owned()]].concat())?;
    // A small mirror may lack it, and the config may name another version.
    let is_offered = known.iter().any(|it| it.get("Package") == Some(CCACHE));
    if is_offered && !names.iter().any(|name| name == CCACHE) {
        all.push(CCACHE.to_owned());
    }
    if wanted.is_cross() {
        let tools = wanted.architecture.tool_prefix().replace('_', "-");
        all.extend([
            format!("g++-{tools}"),
            format!("libc6-dev:{target}"),
            format!("libstdc++6:{target}"),
        ]);
    }
    for (package, name) in wanted.packages.iter().zip(&names) {
        let control = known.iter().find(|it| it.get("Package") == Some(name));
        let field = |field| control.and_then(|control| control.get(field));
        let is_for_target = match (field("Architecture"), field("Multi-Arch")) {
            (Some("all"), _) | (_, Some("foreign")) => false,
            (_, Some("same")) => true,
            _ => name.ends_with("-dev"),
        };
        let rest = &package[name.len()..];
        all.push(if wanted.is_cross() && is_for_target && !rest.starts_with(':') {
            format!("{name}:{target}{rest}")
        } else {
            package.clone()
        });
    }
    Ok(all)
}

fn install(
    wanted: &RootSpec,
    binfmt: Option<&Binfmt>,
    root: &Path,
    debs: &Path,
    stop: &Stop,
) -> Result<()> {
    let sandbox = Sandbox::for_installing(&wanted.sandbox, binfmt, root, debs, stop)?;
    let env = [("PATH", SYSTEM_PATH), ("LC_ALL", "C"), ("DEBIAN_FRONTEND", "noninteractive")];
    let env = env.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let argv = ["/bin/sh", "-ec", INSTALL, "sh", wanted.architecture.name];
    let job = Supervised::new(sandbox.command(&argv, sandbox.work(), &env)?, stop);
    // The lines up to dpkg's first complaint and a few after it, or else the last.
    let (mut lines, mut left) = (VecDeque::new(), None);
    let status = job.silence(Duration::from_secs(3600)).stream(|line| {
        left = left.or(line.starts_with("dpkg: error").then_some(3u8));
        if left != Some(0) {
            lines.push_back(line.to_owned());
            lines.drain(..lines.len().saturating_sub(10));
            left = left.map(|left| left - 1);
        }
        Ok(())
    })?;
    if !status.success() {
        let (how, said) = (process::describe(status), Vec::from(lines).join("\n  "));
        bail!("build.packages cannot be installed: apt {how}:\n  {said}");
    }
    Ok(())
}

/// With this directory first on `PATH`, a script that was written for one machine serves the target.
fn add_cross_tools(wanted: &RootSpec, root: &Path) -> Result<()> {
    let directory = root.join(CROSS_TOOLS.trim_start_matches('/'));
    fs::create_dir(&directory, 0o755)?;
    let same = ["gcc", "g++", "ar", "nm", "ld", "objdump", "readelf"].map(|name| (name, name));
    for (name, tool) in same.into_iter().chain([("cc", "gcc"), ("c++", "g++")]) {
        symlink(
            format!("/usr/bin/{}-{tool}", wanted.architecture.tool_prefix()),
            directory.join(name),
        )?;
    }
    let ldd = LDD.replace("TRIPLET", wanted.architecture.triplet);
    fs::write_atomic(&directory.join("ldd"), ldd.as_bytes(), 0o755)?;
    fs::copy_atomic(&wanted.emulator(), &directory.join("qemu"), 0o755)
}
