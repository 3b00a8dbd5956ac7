//! Creates a build layer: an upgraded copy of the base root of the builder's architecture, with a
//! compiler for the target and the project's build packages.

use std::collections::VecDeque;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;
use debwright_sandbox::{Binfmt, CROSS_TOOLS, Sandbox};
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::generations::Generation;
use super::mirror::Mirror;
use super::spec::{LayerContents, RootSpec};
use crate::Unresolved;

const CCACHE: &str = "ccache";

// The two sources of a layer's packages, as messages name them.
const BUILD_PACKAGES: &str = "build.packages";
const BUILD_DEPENDS: &str = "the Build-Depends of debian/control";
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Installs the packages in the working directory. The argument is the target's architecture. No
/// daemon is started, and no manual page is indexed.
const INSTALL: &str = r#"dpkg --add-architecture "$1"
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
echo 'man-db man-db/auto-update boolean false' | debconf-set-selections || :
apt-get -q -y -oDpkg::Use-Pty=false --no-install-recommends --allow-downgrades install ./*.deb"#;

/// A replacement for ldd, which would have to start the foreign loader directly.
const LDD: &str = r#"#!/bin/sh
[ "$1" != -r ] || { bind='-E LD_WARN=yes -E LD_BIND_NOW=yes'; shift; }
for loader in /usr/lib/TRIPLET/ld*.so.?; do :; done
exec "${0%/*}/qemu" -E LD_TRACE_LOADED_OBJECTS=1 $bind "$loader" "$1"
"#;

/// Returns the layer's kind, which is a digest of its inputs. Layers of the same kind were made
/// from the same base root, sources and packages.
pub(crate) fn kind(spec: &RootSpec, base: &Generation, contents: &LayerContents) -> String {
    let packages: Vec<_> = contents.packages.iter().chain(&contents.build_depends).collect();
    let inputs = serde_json::json!([base.created, spec.sources, packages]);
    format!("layer-{:.12}", hex::encode(Sha256::digest(inputs.to_string())))
}

/// Whether a root is a layer that no build will use again.
pub(crate) fn is_stale(kind: &str, created: Timestamp) -> bool {
    kind.starts_with("layer-") && Timestamp::now().duration_since(created) >= WEEK
}

/// Creates the build layer in `work/root`.
pub(crate) fn make(
    spec: &RootSpec,
    base: &Path,
    mirror: &Mirror,
    binfmt: Option<&Binfmt>,
    work: &Path,
    stop: &Stop,
) -> Result<()> {
    mirror.update()?;
    let explain = |subject: &'static str| {
        move |error: anyhow::Error| {
            if error.is::<Unresolved>() {
                error.context(format!("{subject} cannot be installed"))
            } else {
                error
            }
        }
    };
    let files = mirror
        .for_layer(base, spec.builder, &packages(spec, mirror)?)
        .map_err(explain(BUILD_PACKAGES))?;

    let root = work.join("root");
    let mut copy = Command::new("cp");
    copy.env("PATH", SYSTEM_PATH).args(["-a", "--reflink=auto"]).args([base, &root]);
    Supervised::new(copy, stop).text().context("cannot copy the base root")?;
    install(spec, binfmt, &root, &files, BUILD_PACKAGES, stop)?;
    if !spec.contents.build_depends.is_empty() {
        let files = mirror
            .for_build_depends(&root, spec.builder, &spec.contents.build_depends)
            .map_err(explain(BUILD_DEPENDS))?;
        install(spec, binfmt, &root, &files, BUILD_DEPENDS, stop)?;
    }
    if spec.is_cross() {
        add_cross_tools(spec, &root)?;
    }
    Ok(())
}

/// Returns the packages to request from apt. In a cross build, libraries are for the target's
/// architecture and tools are for the builder's.
fn packages(spec: &RootSpec, mirror: &Mirror) -> Result<Vec<String>> {
    let name_in =
        |package: &String| package.split([':', '=', '/']).next().unwrap_or_default().to_owned();
    let names: Vec<_> = spec.contents.packages.iter().map(name_in).collect();
    let target = spec.architecture.name;

    let mut all = vec!["build-essential".to_owned()];
    // The gates test pkg-config files.
    if !names.iter().any(|name| name == "pkgconf" || name == "pkg-config") {
        all.push("pkg-config".to_owned());
    }
    let known = mirror.describe(&[&names[..], &[CCACHE.to_owned()]].concat())?;
    // A small mirror may lack ccache, and the config may name another version of it.
    let is_available = known.iter().any(|control| control.get("Package") == Some(CCACHE));
    if is_available && !names.iter().any(|name| name == CCACHE) {
        all.push(CCACHE.to_owned());
    }
    if spec.is_cross() {
        let tools = spec.architecture.tool_prefix().replace('_', "-");
        all.extend([
            format!("g++-{tools}"),
            format!("libc6-dev:{target}"),
            format!("libstdc++6:{target}"),
        ]);
    }

    for (package, name) in spec.contents.packages.iter().zip(&names) {
        let control = known.iter().find(|control| control.get("Package") == Some(name));
        let field = |field| control.and_then(|control| control.get(field));
        let is_for_target = match (field("Architecture"), field("Multi-Arch")) {
            (Some("all"), _) | (_, Some("foreign")) => false,
            (_, Some("same")) => true,
            _ => name.ends_with("-dev"),
        };
        let rest = &package[name.len()..];
        all.push(if spec.is_cross() && is_for_target && !rest.starts_with(':') {
            format!("{name}:{target}{rest}")
        } else {
            package.clone()
        });
    }
    Ok(all)
}

/// Installs package files into `root`. `subject` names them in an error.
fn install(
    spec: &RootSpec,
    binfmt: Option<&Binfmt>,
    root: &Path,
    files: &[PathBuf],
    subject: &str,
    stop: &Stop,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let debs = &root.with_file_name("debs");
    fs::remove_tree(debs)?;
    fs::create_dir(debs, 0o700)?;
    for (number, file) in files.iter().enumerate() {
        std::fs::hard_link(file, debs.join(format!("{number}.deb")))
            .with_context(|| format!("apt did not download {}", file.display()))?;
    }
    let sandbox = Sandbox::for_installing(&spec.sandbox, binfmt, root, debs, stop)?;
    let env = [("PATH", SYSTEM_PATH), ("LC_ALL", "C"), ("DEBIAN_FRONTEND", "noninteractive")];
    let env = env.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let argv = ["/bin/sh", "-ec", INSTALL, "sh", spec.architecture.name];
    let job = Supervised::new(sandbox.command(&argv, sandbox.work(), &env)?, stop);

    // Keep the lines up to dpkg's first error and a few after it, or else the last lines.
    let mut lines = VecDeque::new();
    let mut remaining: Option<u8> = None;
    let status = job.silence_limit(Duration::from_secs(3600)).stream(|line| {
        if remaining.is_none() && line.starts_with("dpkg: error") {
            remaining = Some(3);
        }
        if remaining != Some(0) {
            lines.push_back(line.to_owned());
            lines.drain(..lines.len().saturating_sub(10));
            remaining = remaining.map(|count| count - 1);
        }
        Ok(())
    })?;
    if !status.success() {
        let outcome = process::describe(status);
        let output = Vec::from(lines).join("\n  ");
        bail!("{subject} cannot be installed: apt {outcome}:\n  {output}");
    }
    Ok(())
}

/// Creates a directory with the target's tools under their plain names. With that directory first
/// on `PATH`, a script that was written for a native build works for the target.
fn add_cross_tools(spec: &RootSpec, root: &Path) -> Result<()> {
    let directory = root.join(CROSS_TOOLS.trim_start_matches('/'));
    fs::create_dir(&directory, 0o755)?;
    let same = ["gcc", "g++", "ar", "nm", "ld", "objdump", "readelf"].map(|name| (name, name));
    for (name, tool) in same.into_iter().chain([("cc", "gcc"), ("c++", "g++")]) {
        symlink(
            format!("/usr/bin/{}-{tool}", spec.architecture.tool_prefix()),
            directory.join(name),
        )?;
    }
    let ldd = LDD.replace("TRIPLET", spec.architecture.triplet);
    fs::write_atomic(&directory.join("ldd"), ldd.as_bytes(), 0o755)?;
    fs::copy_atomic(&spec.emulator(), &directory.join("qemu"), 0o755)
}
