//! Downloads qemu-user from the distribution, so that the host does not need to have it installed.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use debwright_base::fs;
use debwright_payload::tree::normalise;

use super::mirror::Mirror;
use super::spec::RootSpec;
use crate::format::Deb;

/// Stores the static emulator for the target's architecture at [`RootSpec::emulator`].
pub(crate) fn fetch(mirror: &Mirror, spec: &RootSpec) -> Result<()> {
    let name = format!("usr/bin/qemu-{}", spec.architecture.qemu());
    let download = spec.emulator().with_extension("download");
    // From Debian 13 on, `qemu-user-static` contains only links, and `qemu-user` is static.
    for (package, program) in [("qemu-user-static", format!("{name}-static")), ("qemu-user", name)]
    {
        fs::remove_tree(&download)?;
        fs::create_dir(&download, 0o700)?;
        let mut bytes = Vec::new();
        if let Some(file) = mirror.download_package(package, &download)? {
            Deb::open(&file)?.walk(|entry| {
                if normalise(&entry.path()?) == Path::new(&program) {
                    entry.read_to_end(&mut bytes)?;
                }
                Ok(())
            })?;
        }
        fs::remove_tree(&download)?;
        if !bytes.is_empty() {
            return fs::write_atomic(&spec.emulator(), &bytes, 0o755);
        }
    }
    bail!("the distribution's sources have no qemu-user for {}", spec.architecture.name)
}
