//! Writes `.deb` files. Each input file is read once, and is hashed and compressed on the way.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::parallel;
use debwright_model::config::package::Compression;
use debwright_model::{Artifact, ArtifactKind};
use debwright_payload::tree::{Content, DiskFile, Entry, File, Tree, directory_of};
use nix::libc;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};
use tempfile::{NamedTempFile, TempPath};

use crate::baseline::Baseline;
use crate::compress::{Encoder, Resources, extension};
use crate::control;
use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::sums::{Piece, Sums};

/// The size of the I/O buffers. It is a multiple of tar's block size.
const BUFFER_SIZE: usize = 256 * 1024;
/// An ar header has ten digits for the size of a member.
const MAX_MEMBER_SIZE: u64 = 9_999_999_999;

/// A package under a temporary name, and the artifact that it becomes when it is renamed.
pub(crate) type Written = (TempPath, Artifact);

/// Writes the packages into `work`, and returns them in the order of `drafts`.
///
/// Large packages are written one at a time, each with all threads. Small packages are written in
/// parallel.
pub(crate) fn write_all(
    request: &Request,
    drafts: &[Draft],
    baseline: &Baseline,
    work: &Path,
) -> Result<Vec<Written>> {
    let mut large = Vec::new();
    let mut small = Vec::new();
    let mut memory_per_thread = 0;
    for (index, draft) in drafts.iter().enumerate() {
        let resources = Resources::of(compression(request, draft), tar_size(&draft.tree))?;
        if resources.pieces > 1 {
            large.push(index);
        } else {
            small.push(index);
            memory_per_thread = memory_per_thread.max(resources.memory_per_thread);
        }
    }

    // The largest go first, so that no thread is still busy long after the others have finished.
    small.sort_by_cached_key(|index| Reverse(tar_size(&drafts[*index].tree)));
    let write_one = |index: &usize| Ok((*index, write(request, &drafts[*index], baseline, work)?));
    let mut written = parallel::map(&large, 1, write_one)?;
    written.extend(parallel::map(
        &small,
        parallel::max_parallel_tasks(memory_per_thread),
        write_one,
    )?);
    written.sort_by_key(|(index, _)| *index);
    Ok(written.into_iter().map(|(_, package)| package).collect())
}

/// Chooses a package's compression.
///
/// Debug sections are already compressed. xz needs half a second for each MiB of them and saves a
/// tenth at most, whereas gzip shrinks the symbols and quickly passes over the rest.
fn compression(request: &Request, draft: &Draft) -> Compression {
    let is_slow = matches!(draft.role, Role::Debug) && tar_size(&draft.tree) > 1 << 20;
    match request.config.compression {
        Compression::Xz(_) if is_slow => Compression::Gzip(2),
        configured => configured,
    }
}

fn write(request: &Request, draft: &Draft, baseline: &Baseline, work: &Path) -> Result<Written> {
    let architecture = draft.architecture_name();
    let suffix = if control::is_ddeb(request, draft) { "ddeb" } else { "deb" };
    let version = draft.version.without_epoch();
    let path = request.out.join(format!("{}_{version}_{architecture}.{suffix}", draft.name));

    let control_files = control::files(request, draft, baseline)?;
    let Assembled { size, sha256, file } = assemble(request, draft, baseline, control_files, work)
        .with_context(|| format!("cannot write {}", path.display()))?;

    let artifact = Artifact {
        kind: ArtifactKind::of_package(&draft.name),
        name: draft.name.clone(),
        architecture: architecture.to_owned(),
        path,
        sha256,
        size,
        version: Some(draft.version.clone()),
        distribution: request.target.distribution().cloned(),
    };
    Ok((file, artifact))
}

/// A complete package in a temporary file.
struct Assembled {
    size: u64,
    sha256: String,
    file: TempPath,
}

/// Writes the two tar files of a package, and joins them in an ar archive.
fn assemble(
    request: &Request,
    draft: &Draft,
    baseline: &Baseline,
    mut control_files: Tree,
    work: &Path,
) -> Result<Assembled> {
    let compression = compression(request, draft);

    // The checksums come first in the package but are known last, so the payload waits in a file.
    let data = NamedTempFile::new_in(work)?;
    let sums_file = tempfile::tempfile_in(work)?;
    let sums = Sums::start(sums_file.try_clone()?)?;
    let (data, installed_size) = write_tar(request, compression, &draft.tree, data, sums)?;

    let paragraph = control::paragraph(request, draft, baseline, installed_size);
    control_files.insert("control", Entry::generated(paragraph));
    let md5sums = NamedTempFile::new_in(work)?;
    write_md5sums(&draft.tree, sums_file, md5sums.as_file())?;
    let listing = File::on_disk(md5sums.path())?;
    if listing.size > 0 {
        control_files.insert("md5sums", Entry::File(listing));
    }
    let (control, _) =
        write_tar(request, compression, &control_files, Vec::new(), Sums::start(io::sink())?)?;

    let data_size = data.as_file().metadata()?.len();
    ensure!(
        data_size <= MAX_MEMBER_SIZE,
        Diagnostic::new("a package can contain at most 9.3 GiB after compression")
            .hint("move some files to another package with `files`")
    );
    let members = Members {
        time: unix_time(request),
        extension: extension(compression),
        control: &control,
        data: data.path(),
        data_size,
    };
    let file = NamedTempFile::new_in(work)?;
    let sha256 = members.write_and_hash(file.as_file())?;
    file.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
    file.as_file().sync_all()?;
    Ok(Assembled { size: file.as_file().metadata()?.len(), sha256, file: file.into_temp_path() })
}

fn unix_time(request: &Request) -> u64 {
    request.time.as_second().max(0).cast_unsigned()
}

/// The contents of the outer ar archive.
struct Members<'a> {
    time: u64,
    /// The extension of the two tar files, such as `xz`.
    extension: &'a str,
    control: &'a [u8],
    data: &'a Path,
    data_size: u64,
}

impl Members<'_> {
    /// Writes the archive to `file` and returns its SHA-256. Hashing, copying and disk writes last
    /// about equally long, so they run concurrently.
    fn write_and_hash(&self, file: &fs::File) -> io::Result<String> {
        thread::scope(|scope| {
            let hashing =
                thread::Builder::new().spawn_scoped(scope, || self.write(Sha256::new()))?;
            self.write(WritebackFile { file, unflushed: 0 })?;
            let hasher = hashing.join().map_err(|_| io::Error::other("hashing failed"))??;
            Ok(hex::encode(hasher.finalize()))
        })
    }

    fn write<W: Write>(&self, output: W) -> io::Result<W> {
        let Self { time, extension, control, data, data_size } = *self;
        let header = |name: String, size| {
            let mut header = ar::Header::new(name.into_bytes(), size);
            header.set_mtime(time);
            header.set_mode(0o100_644);
            header
        };
        let mut archive = ar::Builder::new(BufWriter::with_capacity(BUFFER_SIZE, output));
        archive.append(&header("debian-binary".into(), 4), &b"2.0\n"[..])?;
        archive
            .append(&header(format!("control.tar.{extension}"), control.len() as u64), control)?;
        let data = BufReader::with_capacity(BUFFER_SIZE, fs::File::open(data)?);
        archive.append(&header(format!("data.tar.{extension}"), data_size), data)?;
        archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)
    }
}

/// A file that is flushed to disk while it is written, so that the final sync is short.
struct WritebackFile<'a> {
    file: &'a fs::File,
    /// The number of bytes written since writeback was last started.
    unflushed: usize,
}

impl Write for WritebackFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.unflushed += count;
        if self.unflushed >= 16 * BUFFER_SIZE {
            self.unflushed = 0;
            // SAFETY: the call has no pointer arguments. It is only a hint to the kernel; the final
            // sync reports any failure.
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

/// Returns a key that a file shares with its hard links. A conffile has no key, because dpkg
/// requires conffiles to be separate files.
fn hard_link_key<'a>(path: &Path, file: &'a File) -> Option<(&'a DiskFile, u32)> {
    match &file.content {
        Content::Disk(source) if file.linked && !control::is_conffile(path) => {
            Some((source, file.mode))
        }
        _ => None,
    }
}

/// Writes the `md5sums` control file by pairing the tree's paths with the digests in `sums`. Both
/// are kept on disk, because they grow with the number of files.
fn write_md5sums(tree: &Tree, mut sums: fs::File, output: &fs::File) -> Result<()> {
    sums.rewind()?;
    let mut sums = BufReader::new(sums);
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, output);
    let mut linked = HashMap::new();
    for (path, entry) in &tree.0 {
        let Entry::File(file) = entry else { continue };
        let link_key = hard_link_key(path, file);
        let mut sum = [0; 16];
        match link_key.and_then(|key| linked.get(&key)) {
            Some(known) => sum = *known,
            None => sums.read_exact(&mut sum)?,
        }
        if let Some(key) = link_key {
            linked.insert(key, sum);
        }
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

/// Estimates the size of the tree as an uncompressed tar file.
fn tar_size(tree: &Tree) -> u64 {
    let sizes = tree.0.values().map(|entry| match entry {
        Entry::File(file) => 1024 + file.size,
        _ => 1024,
    });
    sizes.sum::<u64>() + 8192
}

/// Writes the tree as a compressed tar file. Returns the output and the installed size in KiB.
fn write_tar<W: Write>(
    request: &Request,
    compression: Compression,
    tree: &Tree,
    output: W,
    sums: Sums,
) -> Result<(W, u64)> {
    let encoder = Encoder::new(compression, tar_size(tree), output)?;
    let mut tar =
        Tar { request, encoder, sums, buffer: vec![0; BUFFER_SIZE], filled: 0, pieces: Vec::new() };
    let mut written: HashMap<_, &Path> = HashMap::new();
    tar.header(Path::new(""), EntryType::Directory, 0o755, 0, b"")?;
    let mut installed_size = 1;
    let mut open_directory = Path::new("");
    for (path, entry) in &tree.0 {
        // dpkg does not create a directory unless the package lists it.
        let directory = if matches!(entry, Entry::Directory) { path } else { directory_of(path) };
        let is_open =
            |ancestor: &Path| ancestor == open_directory || open_directory.starts_with(ancestor);
        let unlisted: Vec<_> =
            directory.ancestors().take_while(|ancestor| !is_open(ancestor)).collect();
        for directory in unlisted.into_iter().rev() {
            tar.header(directory, EntryType::Directory, 0o755, 0, b"")?;
            installed_size += 1;
        }
        open_directory = directory;

        let Entry::File(file) = entry else { continue };
        let link_key = hard_link_key(path, file);
        if let Some(first) = link_key.and_then(|key| written.get(&key)) {
            tar.header(path, EntryType::Link, file.mode, 0, &member_name(first))?;
        } else {
            installed_size += file.size.div_ceil(1024);
            tar.file(path, file).with_context(|| path.display().to_string())?;
            if let Some(key) = link_key {
                written.insert(key, path);
            }
        }
    }

    // Symbolic links come last, so that during an upgrade no link points to a file that has not
    // been unpacked yet.
    for (path, entry) in &tree.0 {
        if let Entry::Link(target) = entry {
            let target = target.as_os_str().as_bytes();
            tar.header(path, EntryType::Symlink, 0o777, 0, target)?;
            installed_size += (target.len() as u64).div_ceil(1024);
        }
    }

    tar.write_metadata(&[0; 1024])?;
    tar.drain()?;
    let output = tar.encoder.finish()?;
    tar.sums.finish()?;
    Ok((output, installed_size))
}

fn member_name(path: &Path) -> Vec<u8> {
    [b"./", path.as_os_str().as_bytes()].concat()
}

/// A writer of GNU tar without sparse or PAX entries, which dpkg refuses.
///
/// `tar::Builder` is not used because it would drop the `./` that Debian's names start with, and
/// would copy in small steps.
struct Tar<'a, W: Write> {
    request: &'a Request<'a>,
    encoder: Encoder<W>,
    sums: Sums,
    buffer: Vec<u8>,
    filled: usize,
    pieces: Vec<Piece>,
}

/// What a stretch of the tar stream is. Only the content of files is checksummed.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Metadata,
    Content,
}

impl<W: Write> Tar<'_, W> {
    /// Passes the buffer to the encoder and to the checksum thread.
    fn drain(&mut self) -> Result<()> {
        self.request.stop.check()?;
        self.encoder.write(&self.buffer[..mem::take(&mut self.filled)])?;
        self.sums.add(&mut self.buffer, mem::take(&mut self.pieces))
    }

    /// Copies `size` bytes and pads them to whole blocks.
    fn copy(&mut self, mut source: impl Read, size: u64, part: Part) -> Result<()> {
        let mut remaining = size;
        while remaining > 0 {
            if self.filled == BUFFER_SIZE {
                self.drain()?;
            }
            let count = remaining.min((BUFFER_SIZE - self.filled) as u64) as usize;
            let range = self.filled..self.filled + count;
            source.read_exact(&mut self.buffer[range.clone()])?;
            if part == Part::Content {
                self.pieces.push(Piece { range, ends_file: false });
            }
            self.filled += count;
            remaining -= count as u64;
        }
        let end = self.filled.next_multiple_of(512);
        self.buffer[self.filled..end].fill(0);
        self.filled = end;
        Ok(())
    }

    fn write_metadata(&mut self, bytes: &[u8]) -> Result<()> {
        self.copy(bytes, bytes.len() as u64, Part::Metadata)
    }

    /// Writes an entry's header, preceded by GNU's extra entries for a long name or link target.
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
                self.header_block(b"././@LongLink", kind, 0o644, text.len() as u64 + 1, b"")?;
                self.write_metadata(&[text, b"\0"].concat())?;
            }
        }
        self.header_block(&name, kind, mode, size, target)
    }

    /// Writes a single header block. Names that do not fit are cut off.
    fn header_block(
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
        header.set_mtime(unix_time(self.request));
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root")?;
        header.set_groupname("root")?;
        header.set_cksum();
        self.write_metadata(header.as_bytes())
    }

    fn file(&mut self, path: &Path, file: &File) -> Result<()> {
        self.header(path, EntryType::Regular, file.mode, file.size, b"")?;
        match &file.content {
            Content::Generated(bytes) => self.copy(&bytes[..], file.size, Part::Content)?,
            Content::Disk(source) => {
                let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
                let source =
                    OpenOptions::new().read(true).custom_flags(flags).open(source.path())?;
                self.copy(&source, file.size, Part::Content)?;
                ensure!(
                    source.metadata()?.len() == file.size,
                    "the file changed while it was packaged"
                );
            }
        }
        self.pieces.push(Piece { range: 0..0, ends_file: true });
        Ok(())
    }
}
