//! Loads and decompresses the debug sections of an ELF file.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use flate2::bufread::ZlibDecoder;
use gimli::{DwarfSections, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection, ReadCache, ReadRef};

/// The sections that describe types. The other sections locate variables at run time, and make up
/// half of the debug info.
const NEEDED_SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugTypes,
];

/// The decompressed debug sections of one file.
pub struct Sections {
    pub(super) dwarf: DwarfSections<Vec<u8>>,
    pub(super) endian: RunTimeEndian,
    /// The supplementary file into which `dwz` has moved debug info that several files share.
    pub shared: Option<String>,
}

impl Sections {
    /// Reads the debug sections. Fails if they would need more than `max_bytes` of memory.
    pub fn read(path: &Path, max_bytes: u64) -> Result<Self> {
        Self::parse(&ReadCache::new(std::fs::File::open(path)?), max_bytes)
    }

    /// Reads the debug sections from the contents of a file.
    pub fn parse<'a>(data: impl ReadRef<'a>, max_bytes: u64) -> Result<Self> {
        let file = object::File::parse(data)?;
        let mut remaining = max_bytes;

        let dwarf = DwarfSections::load(|id| {
            if !NEEDED_SECTIONS.contains(&id) {
                return Ok(Vec::new());
            }
            // Older toolchains name a compressed section `.zdebug_*`.
            let legacy_name = id.name().replacen('.', ".z", 1);
            let section = file.section_by_name(id.name()).or(file.section_by_name(&legacy_name));
            let Some(section) = section else {
                return Ok(Vec::new());
            };

            let size = section.compressed_file_range()?.uncompressed_size;
            ensure!(
                size <= remaining,
                "the debug sections need more than the {} MiB of memory available",
                max_bytes >> 20
            );
            remaining -= size;

            let compressed = section.compressed_data()?;
            let decoder: Box<dyn Read> = match compressed.format {
                CompressionFormat::None => Box::new(compressed.data),
                CompressionFormat::Zlib => Box::new(ZlibDecoder::new(compressed.data)),
                CompressionFormat::Zstandard => {
                    Box::new(zstd::Decoder::with_buffer(compressed.data)?)
                }
                _ => bail!("{} has an unknown compression format", id.name()),
            };
            let mut bytes = Vec::with_capacity(usize::try_from(size)?);
            decoder.take(size).read_to_end(&mut bytes)?;
            Ok(bytes)
        })?;

        Ok(Self {
            dwarf,
            endian: if file.is_little_endian() {
                RunTimeEndian::Little
            } else {
                RunTimeEndian::Big
            },
            shared: file.gnu_debugaltlink()?.map(|(name, _)| String::from_utf8_lossy(name).into()),
        })
    }
}
