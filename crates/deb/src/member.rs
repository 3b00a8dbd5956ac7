//! Reads the members of a `.deb`: their positions in the ar archive, and their tar entries.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use liblzma::stream::{CONCATENATED, Stream};
use object::read::ReadCache;
use object::read::archive::ArchiveFile;

const MAGIC: &[u8] = b"!<arch>\n";

const MAX_MEMBERS: usize = 64;
/// `xz -9` needs 65 MiB.
const MAX_DECODER_MEMORY: u64 = 256 << 20;
/// The limit for everything that precedes a tar entry's content. The tar crate keeps long names in
/// memory.
const MAX_ENTRY_HEADER: u64 = 1 << 20;
/// The limit for what follows the last tar entry.
const MAX_PADDING: u64 = 16 << 20;

/// A file, directory or link in a package. Reading it gives the content.
pub(crate) type TarEntry<'a> = tar::Entry<'a, Box<dyn Read>>;

/// A member of an ar archive, such as `data.tar.xz`.
#[derive(Debug)]
pub(super) struct Member {
    pub name: String,
    offset: u64,
    pub size: u64,
}

/// Lists an archive's members, and checks that the file contains each of them completely.
pub(super) fn list(file: &File) -> Result<Vec<Member>> {
    let length = file.metadata()?.len();
    let mut magic = [0; MAGIC.len()];
    ensure!(length > 0, "it is empty");
    ensure!(file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC, "it is not an ar archive");

    let data = ReadCache::new(file);
    let mut members = Vec::new();
    let damaged = |_| anyhow!("it is truncated or damaged: a member's header cannot be read");
    for member in ArchiveFile::parse(&data).map_err(damaged)?.members() {
        ensure!(members.len() < MAX_MEMBERS, "it has more than {MAX_MEMBERS} members");
        let member = member.map_err(damaged)?;
        let name = member.name().escape_ascii().to_string();
        let (offset, size) = member.file_range();
        let missing = (offset + size).saturating_sub(length);
        ensure!(missing == 0, "it is truncated: {name} lacks its last {missing} bytes");
        members.push(Member { name, offset, size });
    }
    Ok(members)
}

impl Member {
    /// Opens the member's bytes in the archive at `path`.
    pub(crate) fn raw(&self, path: &Path) -> io::Result<impl io::BufRead + use<>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(BufReader::with_capacity(1 << 16, file.take(self.size)))
    }

    /// Opens the member with the decoder that its name calls for.
    pub(crate) fn decompressed(&self, path: &Path) -> Result<Box<dyn Read>> {
        let raw = self.raw(path)?;
        let xz = liblzma::bufread::XzDecoder::new_stream;
        Ok(match self.name.split_once(".tar").map(|(_, suffix)| suffix) {
            Some("") => Box::new(raw),
            Some(".gz") => Box::new(flate2::bufread::MultiGzDecoder::new(raw)),
            Some(".bz2") => Box::new(bzip2::bufread::MultiBzDecoder::new(raw)),
            Some(".zst") => Box::new(zstd::Decoder::with_buffer(raw)?),
            Some(".xz") => {
                Box::new(xz(raw, Stream::new_stream_decoder(MAX_DECODER_MEMORY, CONCATENATED)?))
            }
            Some(".lzma") => Box::new(xz(raw, Stream::new_lzma_decoder(MAX_DECODER_MEMORY)?)),
            _ => bail!("{} has an unknown compression", self.name),
        })
    }
}

/// Visits each entry of a tar stream, and then reads to the end of the stream, where its checksum
/// is. The visitor's errors are returned unchanged, and the stream's errors go through `damaged`.
pub(super) fn walk(
    stream: Box<dyn Read>,
    damaged: impl Fn(io::Error) -> anyhow::Error,
    mut visit: impl FnMut(&mut TarEntry) -> Result<()>,
) -> Result<()> {
    let meter = Rc::new(Meter::default());
    let metered: Box<dyn Read> = Box::new(Metered { stream, meter: meter.clone() });
    let mut archive = tar::Archive::new(metered);
    meter.remaining.set(MAX_ENTRY_HEADER);
    for entry in archive.entries().map_err(&damaged)? {
        let mut entry = entry.map_err(&damaged)?;
        if entry.header().entry_type().is_gnu_sparse() {
            return Err(damaged(io::Error::other("it contains a sparse file, which dpkg refuses")));
        }
        meter.remaining.set(u64::MAX);
        let visited = visit(&mut entry);
        if let Some(failure) = meter.failure.take() {
            return Err(damaged(io::Error::other(failure)));
        }
        visited?;
        io::copy(&mut entry, &mut io::sink()).map_err(&damaged)?;
        meter.remaining.set(MAX_ENTRY_HEADER);
    }
    meter.remaining.set(MAX_PADDING);
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(&damaged)?;
    Ok(())
}

/// The state that [`walk`] shares with the reader, which the tar crate owns.
#[derive(Default)]
struct Meter {
    /// The number of bytes that may still be read before the next entry's content.
    remaining: Cell<u64>,
    /// The stream's last error. It distinguishes a damaged stream from a visitor's own failure.
    failure: Cell<Option<String>>,
}

/// A reader that enforces the limit of a [`Meter`].
struct Metered {
    stream: Box<dyn Read>,
    meter: Rc<Meter>,
}

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { stream, meter } = self;
        let count =
            stream.read(buffer).inspect_err(|error| meter.failure.set(Some(error.to_string())))?;
        let Some(remaining) = meter.remaining.get().checked_sub(count as u64) else {
            return Err(io::Error::other("a tar header or padding is too long"));
        };
        meter.remaining.set(remaining);
        Ok(count)
    }
}
