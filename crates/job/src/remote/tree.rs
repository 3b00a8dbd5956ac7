//! Describes a directory as a listing, with a line for each entry and parents before their
//! children. A job can then ask for only the files that it lacks, and neither side has to keep the
//! whole tree in memory.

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

use super::pruning;
use super::wire::Blob;

/// Every sandbox mounts something over these directories, so a root's files there are never seen.
const MOUNT_POINTS: [&str; 4] = ["dev", "proc", "tmp", "var/tmp"];

type WalkResult = Result<DirEntry, walkdir::Error>;

/// A directory and the file that lists it.
pub struct Tree {
    pub(super) directory: PathBuf,
    pub(super) listing: PathBuf,
    /// The blob of the listing.
    pub(super) blob: Blob,
}

/// One line of a listing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry(pub EncodedPath, pub Kind);

#[derive(Serialize, Deserialize)]
pub(crate) enum Kind {
    Directory { mode: u32 },
    File { mode: u32, time: SystemTime, blob: Blob },
    Link { target: EncodedPath, time: SystemTime },
}

/// A percent-encoded path, because a path does not have to be UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) struct EncodedPath(String);

impl EncodedPath {
    fn encode(path: &Path) -> Self {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
        Self(percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string())
    }

    pub(crate) fn decode(&self) -> PathBuf {
        OsString::from_vec(percent_decode_str(&self.0).collect()).into()
    }
}

impl Tree {
    /// Lists a directory of sources into the file `listing`.
    pub fn of_sources(directory: &Path, listing: &Path, stop: &Stop) -> Result<Self> {
        write_listing(directory, walk(directory, &[]), listing, stop)?;
        Ok(Self { directory: directory.into(), listing: listing.into(), blob: Blob::of(listing)? })
    }

    /// Lists a root. The listing is cached in `listings`, and is reused until the root changes.
    pub(super) fn of_root(root: &Path, listings: &Path, stop: &Stop) -> Result<Self> {
        // The digest is a part of the key, because other versions may use another listing format.
        let mut cache_key = Sha256::new_with_prefix(env!("SOURCE_DIGEST"));
        for file in
            walk(root, &MOUNT_POINTS).flatten().flat_map(|entry| entry.path().symlink_metadata())
        {
            cache_key.update(format!("{} {}.{}\n", file.ino(), file.ctime(), file.ctime_nsec()));
        }
        let listing = listings.join(hex::encode(cache_key.finalize()));
        let _lock = Lock::acquire(&listings.join("lock"), stop, || {})?;
        if pruning::mark_as_used(&listing).is_err() {
            pruning::remove(listings, pruning::RETENTION);
            // A root that the user has made may contain unreadable files. No build could read them
            // either, so they are left out.
            let is_readable = |entry: &WalkResult| match entry {
                Ok(entry) => !entry.file_type().is_file() || File::open(entry.path()).is_ok(),
                Err(error) => {
                    error.io_error().is_none_or(|error| error.kind() != ErrorKind::PermissionDenied)
                }
            };
            write_listing(root, walk(root, &MOUNT_POINTS).filter(is_readable), &listing, stop)?;
        }
        Ok(Self { directory: root.into(), blob: Blob::of(&listing)?, listing })
    }
}

/// Walks a tree in a stable order. The directories in `emptied` are listed without their contents.
fn walk<'a>(top: &'a Path, emptied: &'a [&str]) -> impl Iterator<Item = WalkResult> {
    let emptied: Vec<_> = emptied.iter().map(|directory| top.join(directory)).collect();
    let all = WalkDir::new(top).min_depth(1).sort_by_file_name().into_iter();
    all.filter_entry(move |entry| {
        entry.depth() > 3
            || !emptied.iter().any(|directory| entry.path().parent() == Some(directory))
    })
}

fn write_listing(
    top: &Path,
    entries: impl Iterator<Item = WalkResult>,
    listing: &Path,
    stop: &Stop,
) -> Result<()> {
    let temp = fs::temp_beside(listing)?;
    let mut lines = BufWriter::new(&temp);
    for entry in entries {
        stop.check()?;
        let entry = entry?;
        let path = entry.path();
        let metadata = path.symlink_metadata()?;
        let mode = metadata.mode() & 0o1777;
        let kind = if metadata.is_dir() {
            Kind::Directory { mode }
        } else if metadata.is_file() {
            Kind::File { mode, time: metadata.modified()?, blob: Blob::of(path)? }
        } else if metadata.is_symlink() {
            Kind::Link {
                target: EncodedPath::encode(&path.read_link()?),
                time: metadata.modified()?,
            }
        } else {
            continue;
        };
        serde_json::to_writer(
            &mut lines,
            &Entry(EncodedPath::encode(path.strip_prefix(top)?), kind),
        )?;
        lines.write_all(b"\n")?;
    }
    lines.into_inner().map_err(|error| error.into_error())?;
    fs::persist(temp, listing, 0o600)
}

/// Reads the entries of a listing, each with the number of its line.
pub(crate) fn entries(listing: &Path) -> Result<impl Iterator<Item = Result<(u32, Entry)>>> {
    let file = File::open(listing).with_context(|| format!("cannot read {}", listing.display()))?;
    let lines = (0..).zip(BufReader::new(file).lines());
    Ok(lines.map(|(number, line)| Ok((number, serde_json::from_str(&line?)?))))
}
