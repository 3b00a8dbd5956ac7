//! `bump`: raises the build number in a header, and does nothing else.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debwright_base::fs::{persist, read_limited, temp_beside};
use debwright_model::version::Macro;
use debwright_model::version::header::{MAX_SIZE, VersionFile};
use serde_json::json;

use super::console::Console;
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The C or C++ header to edit
    file: PathBuf,
    /// The macro or constant that defines the build number
    #[arg(long = "macro", value_name = "NAME")]
    name: Macro,
    /// The new number, which must be higher than the current one [default: the next number]
    #[arg(long, value_name = "N")]
    to: Option<u64>,
}

pub fn run(Args { file, name, to }: Args, console: &Console) -> Result<Exit> {
    let bytes = read_limited(&file, MAX_SIZE)?;
    let header = VersionFile { path: &file, bytes: &bytes };
    let old = header.read(name.as_str())?;
    let new = to.unwrap_or(old + 1);
    ensure!(
        new > old,
        "{}: {name} is {old} and can only be raised, but {new} is not higher",
        file.display()
    );
    let bumped = header.with(name.as_str(), new)?;

    // Write through a symbolic link instead of replacing it. Keep the file's mode, and its owner
    // if this process is allowed to set it.
    let real = file.canonicalize()?;
    let metadata = real.metadata()?;
    let mut temp = temp_beside(&real)?;
    temp.write_all(&bumped).with_context(|| format!("cannot write {}", file.display()))?;
    let _ = fchown(&temp, Some(metadata.uid()), Some(metadata.gid()));
    persist(temp, &real, metadata.mode() & 0o7777)?;

    let result = json!({
        "file": file.to_string_lossy(),
        "macro": name,
        "build": { "old": old, "new": new },
    });
    console.result(&result, || format!("{}: {name} {old} -> {new}", file.display()))?;
    Ok(Exit::Done)
}
