//! `bump`: rewrites one header, and nothing else.

use std::os::unix::fs::{MetadataExt, fchown};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debwright_model::version::Macro;
use debwright_model::version::header::{HeaderFile, MAX_SIZE};

use super::console::Console;
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The C or C++ header
    file: PathBuf,
    /// The macro or constant that holds the number
    #[arg(long = "macro", value_name = "NAME")]
    name: Macro,
    /// The new number [default: one more]
    #[arg(long, value_name = "N")]
    to: Option<u64>,
}

pub fn run(Args { file, name, to }: Args, console: &Console) -> Result<Exit> {
    let bytes = debwright_base::fs::read_limited(&file, MAX_SIZE)?;
    let header = HeaderFile { path: &file, bytes: &bytes };
    let old = header.read(name.as_str())?;
    let new = to.unwrap_or(old + 1);
    ensure!(
        new > old,
        "{}: {name} is {old}, and only rises; {new} is not above it",
        file.display()
    );
    let bumped = header.with(name.as_str(), new)?;

    // A link stays a link, and the file keeps its mode and, where we may set it, its owner.
    let real = file.canonicalize()?;
    let metadata = real.metadata()?;
    let mut temp = debwright_base::fs::temp_beside(&real)?;
    std::io::Write::write_all(&mut temp, &bumped)
        .with_context(|| format!("cannot write {}", file.display()))?;
    let _ = fchown(&temp, Some(metadata.uid()), Some(metadata.gid()));
    debwright_base::fs::persist(temp, &real, metadata.mode() & 0o7777)?;

    let result = serde_json::json!({ "file": file.to_string_lossy(), "macro": name, "build": { "old": old, "new": new } });
    console.result(&result, || format!("{}: {name} {old} -> {new}", file.display()))?;
    Ok(Exit::Done)
}
