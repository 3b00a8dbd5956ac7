//! The members of a `.deb`: where they lie in the ar archive, and their tar entries.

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
/// All that precedes a tar entry's content; the tar crate holds long names in memory.
const MAX_ENTRY_HEADER: u64 = 1 << 20;
/// What may follow the last tar entry.
const MAX_PADDING: u64 = 16 << 20;

/// A file, directory or link in a package. Reading it gives the content.
pub type TarEntry<'a> = tar::Entry<'a, Box<dyn Read>>;

#[derive(Debug)]
pub(super) struct Member {
    pub name: String,
    offset: u64,
    size: u64,
}

/// Lists an archive's members, and checks that each lies wholly in the file.
pub(super) fn list(file: &File) -> Result<Vec<Member>> {
    let length = file.metadata()?.len();
    let mut magic = [0; MAGIC.len()];
    ensure!(length > 0, "it is empty");
    ensure!(file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC, "it is no ar archive");
    let (data, mut members) = (ReadCache::new(file), Vec::new());
    let damaged = |_| anyhow!("it is truncated or damaged: a member's header cannot be read");
    for member in ArchiveFile::parse(&data).map_err(damaged)?.members() {
        ensure!(members.len() < MAX_MEMBERS, "it has more than {MAX_MEMBERS} members");
        let member = member.map_err(damaged)?;
        let (name, (offset, size)) =
            (member.name().escape_ascii().to_string(), member.file_range());
        let missing = (offset + size).saturating_sub(length);
        ensure!(missing == 0, "it is truncated: {name} lacks its last {missing} bytes");
        members.push(Member { name, offset, size });
    }
    Ok(members)
}

impl Member {
    pub fn raw(&self, path: &Path) -> io::Result<impl io::BufRead + use<>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        Ok(BufReader::with_capacity(1 << 16, file.take(self.size)))
    }

    pub fn decompressed(&self, path: &Path) -> Result<Box<dyn Read>> {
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

/// Visits each entry of a tar stream, then reads to the stream's end, where its checksum is.
/// The visitor's errors pass as they are; the stream's own go through `damaged`.
pub(super) fn walk(
    stream: Box<dyn Read>,
    damaged: impl Fn(io::Error) -> anyhow::Error,
    mut visit: impl FnMut(&mut TarEntry) -> Result<()>,
) -> Result<()> {
    let meter = Rc::new(Meter::default());
    let mut archive = tar::Archive::new(Box::new(Metered(stream, meter.clone())) as Box<dyn Read>);
    meter.left.set(MAX_ENTRY_HEADER);
    for entry in archive.entries().map_err(&damaged)? {
        let mut entry = entry.map_err(&damaged)?;
        if entry.header().entry_type().is_gnu_sparse() {
            return Err(damaged(io::Error::other("it holds a sparse file, which dpkg refuses")));
        }
        meter.left.set(u64::MAX);
        let visited = visit(&mut entry);
        if let Some(failure) = meter.failure.take() {
            return Err(damaged(io::Error::other(failure)));
        }
        visited?;
        io::copy(&mut entry, &mut io::sink()).map_err(&damaged)?;
        meter.left.set(MAX_ENTRY_HEADER);
    }
    meter.left.set(MAX_PADDING);
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(&damaged)?;
    Ok(())
}

#[derive(Default)]
struct Meter {
    /// How much may be read before the next entry's content.
    left: Cell<u64>,
    /// Tells a damaged stream from a visitor's own failure.
    failure: Cell<Option<String>>,
}

struct Metered(Box<dyn Read>, Rc<Meter>);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(stream, meter) = self;
        let count =
            stream.read(buffer).inspect_err(|error| meter.failure.set(Some(error.to_string())))?;
        let left = meter.left.get().checked_sub(count as u64);
        meter
            .left
            .set(left.ok_or_else(|| io::Error::other("a tar header or padding is too long"))?);
        Ok(count)
    }
}
