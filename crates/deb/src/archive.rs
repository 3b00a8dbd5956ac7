//! Writing one `.deb`. Each file is read once, and hashed and compressed as it passes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::parallel;
use debwright_model::config::package::Compression;
use debwright_model::{Artifact, ArtifactKind};
use debwright_payload::tree::{Content, DiskFile, Entry, File, Tree, directory_of};
use nix::libc;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tempfile::{NamedTempFile, TempPath};

use crate::baseline::Baseline;
use crate::compress::{Demand, Encoder, extension};
use crate::control;
use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::sums::{Piece, Sums};

const BUFFER: usize = 256 * 1024;
/// An ar header has ten digits for it.
const MAX_MEMBER: u64 = 9_999_999_999;

/// A package under a temporary name, and what it will be once it has its own.
pub type Written = (TempPath, Artifact);

/// Into `work`, in the order of `drafts`. A large package has every thread to itself, and the small
/// ones are written side by side.
pub fn write_all(
    request: &Request,
    drafts: &[Draft],
    baseline: &Baseline,
    work: &Path,
) -> Result<Vec<Written>> {
    let (mut large, mut small, mut memory_each) = (Vec::new(), Vec::new(), 0);
    for (index, draft) in drafts.iter().enumerate() {
        let demand = Demand::of(compression(request, draft), tar_size(&draft.tree))?;
        if demand.pieces > 1 {
            large.push(index);
        } else {
            small.push(index);
            memory_each = memory_each.max(demand.memory_each);
        }
    }
    // So that no thread ends with the longest alone.
    small.sort_by_cached_key(|index| Reverse(tar_size(&drafts[*index].tree)));
    let one = |index: &usize| Ok((*index, write(request, &drafts[*index], baseline, work)?));
    let mut written = parallel::map(&large, 1, one)?;
    written.extend(parallel::map(&small, parallel::room_for(memory_each), one)?);
    written.sort_by_key(|(index, _)| *index);
    Ok(written.into_iter().map(|(_, package)| package).collect())
}

/// Debug sections are compressed already. xz takes half a second for each MiB of them, to save a
/// tenth at most, where gzip shrinks the symbols and passes the rest on.
fn compression(request: &Request, draft: &Draft) -> Compression {
    let is_slow = matches!(draft.role, Role::Debug) && tar_size(&draft.tree) > 1 << 20;
    match request.config.compression {
        Compression::Xz(_) if is_slow => Compression::Gzip(2),
        configured => configured,
    }
}

fn write(request: &Request, draft: &Draft, baseline: &Baseline, work: &Path) -> Result<Written> {
    let architecture = draft.architecture_name();
    let end = if control::is_ddeb(request, draft) { "ddeb" } else { "deb" };
    let name = format!("{}_{}_{architecture}.{end}", draft.name, draft.version.without_epoch());
    let path = request.out.join(name);
    let mut control_files = control::files(request, draft, baseline)?;
    let compression = compression(request, draft);
    let mut assemble = || -> Result<_> {
        // The checksums come first in the package and are known last, so the payload waits in a file.
        let (data, sums) = (NamedTempFile::new_in(work)?, tempfile::tempfile_in(work)?);
        let (data, installed_size) =
            write_tar(request, compression, &draft.tree, data, Sums::start(sums.try_clone()?)?)?;
        let paragraph = control::paragraph(request, draft, baseline, installed_size);
        control_files.insert("control", Entry::made(paragraph));
        let md5sums = NamedTempFile::new_in(work)?;
        write_md5sums(&draft.tree, sums, md5sums.as_file())?;
        let listing = File::on_disk(md5sums.path())?;
        if listing.size > 0 {
            control_files.insert("md5sums", Entry::File(listing));
        }
        let (control, _) =
            write_tar(request, compression, &control_files, Vec::new(), Sums::start(io::sink())?)?;
        let data_size = data.as_file().metadata()?.len();
        ensure!(
            data_size <= MAX_MEMBER,
            "a package holds at most 9.3 GiB after compression; move files to another with `files`"
        );
        let (time, end) = (seconds(request), extension(compression));
        let members = Members { time, end, control: &control, data: data.path(), data_size };
        let file = NamedTempFile::new_in(work)?;
        let sha256 = members.write_and_hash(file.as_file())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        file.as_file().sync_all()?;
        Ok((file.as_file().metadata()?.len(), sha256, file.into_temp_path()))
    };
    let (size, sha256, file) =
        assemble().with_context(|| format!("cannot write {}", path.display()))?;
    let (name, architecture) = (draft.name.clone(), architecture.to_owned());
    let (version, distribution) =
        (Some(draft.version.clone()), request.target.distribution().cloned());
    Ok((
        file,
        Artifact {
            kind: ArtifactKind::of_package(&name),
            name,
            architecture,
            path,
            sha256,
            size,
            version,
            distribution,
        },
    ))
}

fn seconds(request: &Request) -> u64 {
    request.time.as_second().max(0).cast_unsigned()
}

/// What the outer archive holds.
struct Members<'a> {
    time: u64,
    /// Of the names of the two tar files.
    end: &'a str,
    control: &'a [u8],
    data: &'a Path,
    data_size: u64,
}

impl Members<'_> {
    /// Hashing, copying and the disk take about as long as each other, so they go on at once.
    fn write_and_hash(&self, file: &fs::File) -> io::Result<String> {
        std::thread::scope(|scope| {
            let hashing =
                std::thread::Builder::new().spawn_scoped(scope, || self.write(Sha256::new()))?;
            self.write(Eager { file, waiting: 0 })?;
            let hasher = hashing.join().map_err(|_| io::Error::other("hashing failed"))??;
            Ok(hex::encode(hasher.finalize()))
        })
    }

    fn write<W: Write>(&self, output: W) -> io::Result<W> {
        let Self { time, end, control, data, data_size } = *self;
        let header = |name: String, size| {
            let mut header = ar::Header::new(name.into_bytes(), size);
            header.set_mtime(time);
            header.set_mode(0o100_644);
            header
        };
        let mut archive = ar::Builder::new(BufWriter::with_capacity(BUFFER, output));
        archive.append(&header("debian-binary".into(), 4), &b"2.0\n"[..])?;
        archive.append(&header(format!("control.tar.{end}"), control.len() as u64), control)?;
        let data = BufReader::with_capacity(BUFFER, fs::File::open(data)?);
        archive.append(&header(format!("data.tar.{end}"), data_size), data)?;
        archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)
    }
}

/// A file that goes to the disk as it is written, so that its sync has little left to wait for.
struct Eager<'a> {
    file: &'a fs::File,
    waiting: usize,
}

impl Write for Eager<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.waiting += count;
        if self.waiting >= 16 * BUFFER {
            self.waiting = 0;
            // SAFETY: it takes no pointer. It is only a hint; the sync reports any failure.
            unsafe {
                libc::sync_file_range(self.file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE)
            };
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What a file has in common with its hard links. dpkg wants conffiles apart.
fn identity<'a>(path: &Path, file: &'a File) -> Option<(&'a DiskFile, u32)> {
    match &file.content {
        Content::Disk(source) if file.linked && !control::is_conffile(path) => {
            Some((source, file.mode))
        }
        _ => None,
    }
}

/// Pairs the paths with the `sums` of the contents that were written. Both stay on the disk, since
/// they grow with the number of files.
fn write_md5sums(tree: &Tree, mut sums: fs::File, output: &fs::File) -> Result<()> {
    sums.rewind()?;
    let (mut sums, mut output) = (BufReader::new(sums), BufWriter::with_capacity(BUFFER, output));
    let mut linked = HashMap::new();
    for (path, entry) in &tree.0 {
        let Entry::File(file) = entry else { continue };
        let (identity, mut sum) = (identity(path, file), [0; 16]);
        match identity.and_then(|key| linked.get(&key)) {
            Some(known) => sum = *known,
            None => sums.read_exact(&mut sum)?,
        }
        linked.extend(identity.map(|key| (key, sum)));
        if !control::is_conffile(path) {
            let mut digits = [0; 32];
            hex::encode_to_slice(sum, &mut digits)?;
            for piece in [&digits[..], b"  ", path.as_os_str().as_bytes(), b"\n"] {
                output.write_all(piece)?;
            }
        }
    }
    Ok(output.flush()?)
}

/// Roughly.
fn tar_size(tree: &Tree) -> u64 {
    let sizes = tree.0.values().map(|entry| match entry {
        Entry::File(file) => 1024 + file.size,
        _ => 1024,
    });
    sizes.sum::<u64>() + 8192
}

/// Returns the output, and the installed size in KiB.
fn write_tar<W: Write>(
    request: &Request,
    compression: Compression,
    tree: &Tree,
    output: W,
    sums: Sums,
) -> Result<(W, u64)> {
    let encoder = Encoder::new(compression, tar_size(tree), output)?;
    let mut tar =
        Tar { request, encoder, sums, buffer: vec![0; BUFFER], filled: 0, pieces: Vec::new() };
    let mut written: HashMap<_, &Path> = HashMap::new();
    tar.header(Path::new(""), EntryType::Directory, 0o755, 0, b"")?;
    let mut installed_size = 1;
    let mut open_directory = Path::new("");
    for (path, entry) in &tree.0 {
        // dpkg makes no directory that the package does not list.
        let directory = if matches!(entry, Entry::Directory) { path } else { directory_of(path) };
        let is_open = |up: &Path| up == open_directory || open_directory.starts_with(up);
        let new: Vec<_> = directory.ancestors().take_while(|up| !is_open(up)).collect();
        for directory in new.into_iter().rev() {
            tar.header(directory, EntryType::Directory, 0o755, 0, b"")?;
            installed_size += 1;
        }
        open_directory = directory;
        let Entry::File(file) = entry else { continue };
        let identity = identity(path, file);
        if let Some(first) = identity.and_then(|key| written.get(&key)) {
            tar.header(path, EntryType::Link, file.mode, 0, &member_name(first))?;
        } else {
            installed_size += file.size.div_ceil(1024);
            tar.file(path, file).with_context(|| path.display().to_string())?;
            written.extend(identity.map(|key| (key, &**path)));
        }
    }
    // Links come last, so that during an upgrade none leads to a file that is not there yet.
    for (path, entry) in &tree.0 {
        if let Entry::Link(target) = entry {
            let target = target.as_os_str().as_bytes();
            tar.header(path, EntryType::Symlink, 0o777, 0, target)?;
            installed_size += (target.len() as u64).div_ceil(1024);
        }
    }
    tar.put(&[0; 1024])?;
    tar.drain()?;
    let output = tar.encoder.finish()?;
    tar.sums.finish()?;
    Ok((output, installed_size))
}

fn member_name(path: &Path) -> Vec<u8> {
    [b"./", path.as_os_str().as_bytes()].concat()
}

/// GNU tar without sparse or PAX entries, which dpkg refuses. `tar::Builder` would drop the `./`
/// that Debian's names start with, and copy in small steps.
struct Tar<'a, W: Write> {
    request: &'a Request<'a>,
    encoder: Encoder<W>,
    sums: Sums,
    buffer: Vec<u8>,
    filled: usize,
    pieces: Vec<Piece>,
}

impl<W: Write> Tar<'_, W> {
    fn drain(&mut self) -> Result<()> {
        self.request.stop.check()?;
        self.encoder.write(&self.buffer[..std::mem::take(&mut self.filled)])?;
        self.sums.add(&mut self.buffer, std::mem::take(&mut self.pieces))
    }

    /// Copies `size` bytes and pads them to whole blocks.
    fn copy(&mut self, mut from: impl Read, size: u64, is_content: bool) -> Result<()> {
        let mut left = size;
        while left > 0 {
            if self.filled == BUFFER {
                self.drain()?;
            }
            let count = left.min((BUFFER - self.filled) as u64) as usize;
            let range = self.filled..self.filled + count;
            from.read_exact(&mut self.buffer[range.clone()])?;
            if is_content {
                self.pieces.push(Piece { range, ends_file: false });
            }
            (self.filled, left) = (self.filled + count, left - count as u64);
        }
        let end = self.filled.next_multiple_of(512);
        self.buffer[self.filled..end].fill(0);
        self.filled = end;
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.copy(bytes, bytes.len() as u64, false)
    }

    fn header(
        &mut self,
        path: &Path,
        kind: EntryType,
        mode: u32,
        size: u64,
        target: &[u8],
    ) -> Result<()> {
        let mut name = member_name(path);
        if kind.is_dir() && !name.ends_with(b"/") {
            name.push(b'/');
        }
        for (kind, text) in [(EntryType::GNULongLink, target), (EntryType::GNULongName, &name)] {
            if text.len() > 100 {
                self.block(b"././@LongLink", kind, 0o644, text.len() as u64 + 1, b"")?;
                self.put(&[text, b"\0"].concat())?;
            }
        }
        self.block(&name, kind, mode, size, target)
    }

    fn block(
        &mut self,
        name: &[u8],
        kind: EntryType,
        mode: u32,
        size: u64,
        target: &[u8],
    ) -> Result<()> {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, text) in [(&mut fields.name, name), (&mut fields.linkname, target)] {
            let length = text.len().min(field.len());
            field[..length].copy_from_slice(&text[..length]);
        }
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size);
        header.set_mtime(seconds(self.request));
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root")?;
        header.set_groupname("root")?;
        header.set_cksum();
        self.put(header.as_bytes())
    }

    fn file(&mut self, path: &Path, file: &File) -> Result<()> {
        self.header(path, EntryType::Regular, file.mode, file.size, b"")?;
        match &file.content {
            Content::Made(bytes) => self.copy(&bytes[..], file.size, true)?,
            Content::Disk(source) => {
                let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
                let source =
                    OpenOptions::new().read(true).custom_flags(flags).open(source.path())?;
                self.copy(&source, file.size, true)?;
                ensure!(source.metadata()?.len() == file.size, "it changed while it was packaged");
            }
        }
        self.pieces.push(Piece { range: 0..0, ends_file: true });
        Ok(())
    }
}
