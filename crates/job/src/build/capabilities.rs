//! Finds out which file capabilities a build sets.
//!
//! The sandbox has no right to set any, so a script that records the requests replaces `setcap`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use debwright_base::fs;
use debwright_model::capabilities::Capabilities;
use debwright_sandbox::Sandbox;

use super::BuildDirs;

const PROGRAM: &str = "/usr/sbin/setcap";

/// Returns a copy of the sandbox in which `setcap` only records. The script is written to `script`.
pub(crate) fn watch(sandbox: Sandbox, script: &Path) -> Result<Sandbox> {
    if !sandbox.system_directory().join(&PROGRAM[1..]).is_file() {
        return Ok(sandbox);
    }
    fs::create_dir(script.parent().unwrap_or(script), 0o700)?;
    fs::write_atomic(script, include_bytes!("scripts/setcap.sh"), 0o755)?;
    Ok(sandbox.with_replaced_file(PROGRAM, script))
}

/// Returns the capabilities that the build has set on staged files, by installed path.
pub(crate) fn recorded(
    sandbox: &Sandbox,
    directories: &BuildDirs,
) -> Result<BTreeMap<PathBuf, Capabilities>> {
    let record = directories.work.join("capabilities");
    let mut all = BTreeMap::new();
    if !record.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
        return Ok(all);
    }
    for line in String::from_utf8_lossy(&fs::read_limited(&record, 1 << 20)?).lines() {
        let Some((request, file)) = line.split_once('\t') else { continue };
        let Ok(path) = Path::new(file).strip_prefix(sandbox.staging()) else { continue };
        if request == "-r" {
            all.remove(path);
        } else {
            let capabilities = request.parse().map_err(|reason: String| anyhow!(reason));
            all.insert(path.to_owned(), capabilities.context("the build has misused setcap")?);
        }
    }
    Ok(all)
}
