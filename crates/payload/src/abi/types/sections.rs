//! The debug sections of an ELF file, unpacked.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use gimli::{DwarfSections, RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};

/// The others tell where variables are while a program runs, and are half of the bytes.
const WANTED: [SectionId; 10] = [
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

pub struct Sections {
    pub dwarf: DwarfSections<Vec<u8>>,
    pub endian: RunTimeEndian,
    /// The file into which `dwz` has moved what this one shares with others.
    pub shared: Option<String>,
}

impl Sections {
    /// Fails if they would take more than `room` bytes.
    pub fn read(path: &Path, room: u64) -> Result<Self> {
        let data = ReadCache::new(std::fs::File::open(path)?);
        let (file, mut left) = (object::File::parse(&data)?, room);
        let dwarf = DwarfSections::load(|id| {
            let old_name = id.name().replacen('.', ".z", 1);
            let section = file.section_by_name(id.name()).or(file.section_by_name(&old_name));
            let Some(section) = section.filter(|_| WANTED.contains(&id)) else {
                return Ok(Vec::new());
            };
            let size = section.compressed_file_range()?.uncompressed_size;
            ensure!(
                size <= left,
                "it takes more than the {} MiB that there is room for",
                room >> 20
            );
            left -= size;
            let packed = section.compressed_data()?;
            let unpacked: Box<dyn Read> = match packed.format {
                CompressionFormat::None => Box::new(packed.data),
                CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed.data)),
                CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(packed.data)?),
                _ => bail!("{} is compressed in an unknown way", id.name()),
            };
            let mut bytes = Vec::with_capacity(usize::try_from(size)?);
            unpacked.take(size).read_to_end(&mut bytes)?;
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
