//! A directory as a listing: a line for each thing in it, parents first. With that, the other side
//! can ask for just the files that it lacks, and neither side holds the whole in memory.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use super::unused;
use super::wire::Blob;

/// Every sandbox has its own of these, so their content in a root is never seen.
const COVERED: [&str; 4] = ["dev", "proc", "tmp", "var/tmp"];

type Found = Result<DirEntry, walkdir::Error>;

pub struct Tree {
    pub(super) directory: PathBuf,
    pub(super) listing: PathBuf,
    pub(super) blob: Blob,
}

#[derive(Serialize, Deserialize)]
pub struct Entry(pub Name, pub Kind);

#[derive(Serialize, Deserialize)]
pub enum Kind {
    Directory { mode: u32 },
    File { mode: u32, time: SystemTime, blob: Blob },
    Link { target: Name, time: SystemTime },
}

/// A path, which need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Name(String);

impl Name {
    fn of(path: &Path) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        Self(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    pub fn path(&self) -> PathBuf {
        OsString::from_vec(percent_decode_str(&self.0).collect()).into()
    }
}

impl Tree {
    /// `listing` is the file to write.
    pub fn of_sources(directory: &Path, listing: &Path, stop: &Stop) -> Result<Self> {
        write(directory, walk(directory, &[]), listing, stop)?;
        Ok(Self { directory: directory.into(), listing: listing.into(), blob: Blob::of(listing)? })
    }

    /// Its listing is kept in `listings`, for as long as nothing in the root changes.
    pub(super) fn of_root(root: &Path, listings: &Path, stop: &Stop) -> Result<Self> {
        // Another debwright may have written its listings in another form.
        let mut state = Sha256::new_with_prefix(env!("SOURCE_DIGEST"));
        for file in walk(root, &COVERED).flatten().flat_map(|entry| entry.path().symlink_metadata())
        {
            state.update(format!("{} {}.{}\n", file.ino(), file.ctime(), file.ctime_nsec()));
        }
        let listing = listings.join(hex::encode(state.finalize()));
        let _lock = Lock::acquire(&listings.join("lock"), stop, || {})?;
        if unused::mark_as_used(&listing).is_err() {
            unused::remove(listings, unused::LONG);
            // A root that is the user's own may hold what we cannot read, and no build could.
            let is_readable = |entry: &Found| match entry {
                Ok(entry) => !entry.file_type().is_file() || File::open(entry.path()).is_ok(),
                Err(error) => {
                    error.io_error().is_none_or(|it| it.kind() != ErrorKind::PermissionDenied)
                }
            };
            write(root, walk(root, &COVERED).filter(is_readable), &listing, stop)?;
        }
        Ok(Self { directory: root.into(), blob: Blob::of(&listing)?, listing })
    }
}

/// The directories in `emptied` come without their content.
fn walk<'a>(top: &'a Path, emptied: &'a [&str]) -> impl Iterator<Item = Found> {
    let emptied = Vec::from_iter(emptied.iter().map(|directory| top.join(directory)));
    let all = WalkDir::new(top).min_depth(1).sort_by_file_name().into_iter();
    all.filter_entry(move |entry| {
        entry.depth() > 3
            || !emptied.iter().any(|directory| entry.path().parent() == Some(directory))
    })
}

fn write(
    top: &Path,
    found: impl Iterator<Item = Found>,
    listing: &Path,
    stop: &Stop,
) -> Result<()> {
    let temp = fs::temp_beside(listing)?;
    let mut lines = BufWriter::new(&temp);
    for entry in found {
        stop.check()?;
        let entry = entry?;
        let (path, metadata) = (entry.path(), entry.path().symlink_metadata()?);
        let mode = metadata.mode() & 0o1777;
        let kind = if metadata.is_dir() {
            Kind::Directory { mode }
        } else if metadata.is_file() {
            Kind::File { mode, time: metadata.modified()?, blob: Blob::of(path)? }
        } else if metadata.is_symlink() {
            Kind::Link { target: Name::of(&path.read_link()?), time: metadata.modified()? }
        } else {
            continue;
        };
        serde_json::to_writer(&mut lines, &Entry(Name::of(path.strip_prefix(top)?), kind))?;
        lines.write_all(b"\n")?;
    }
    lines.into_inner().map_err(|error| error.into_error())?;
    fs::persist(temp, listing, 0o600)
}

/// Each with the number of its line.
pub fn entries(listing: &Path) -> Result<impl Iterator<Item = Result<(u32, Entry)>>> {
    let file = File::open(listing).with_context(|| format!("cannot read {}", listing.display()))?;
    let lines = (0..).zip(BufReader::new(file).lines());
    Ok(lines.map(|(number, line)| Ok((number, serde_json::from_str(&line?)?))))
}
