//! Getting qemu-user from the distribution, so that this machine needs none installed.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use debwright_base::fs;
use debwright_payload::tree::normalise;

use super::mirror::Mirror;
use super::spec::RootSpec;
use crate::format::Deb;

pub fn fetch(mirror: &Mirror, wanted: &RootSpec) -> Result<()> {
    let name = format!("usr/bin/qemu-{}", wanted.architecture.qemu());
    let download = wanted.emulator().with_extension("download");
    // From Debian 13 on, the first only holds links, and the second is the static one.
    for (package, program) in [("qemu-user-static", format!("{name}-static")), ("qemu-user", name)]
    {
        fs::remove_tree(&download)?;
        fs::create_dir(&download, 0o700)?;
        let mut bytes = Vec::new();
        if let Some(file) = mirror.one(package, &download)? {
            Deb::open(&file)?.walk(|entry| {
                if normalise(&entry.path()?) == Path::new(&program) {
                    entry.read_to_end(&mut bytes)?;
                }
                Ok(())
            })?;
        }
        fs::remove_tree(&download)?;
        if !bytes.is_empty() {
            return fs::write_atomic(&wanted.emulator(), &bytes, 0o755);
        }
    }
    bail!("the distribution's sources have no qemu-user for {}", wanted.architecture.name)
}
