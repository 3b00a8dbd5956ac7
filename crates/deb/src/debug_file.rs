//! Compresses the sections of a debug file.
//!
//! objcopy can do this too, but on one processor and at half the speed, which would account for a
//! third of the duration of a nightly release.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::parallel;
use debwright_base::stop::Stop;
use flate2::write::ZlibEncoder;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endian, Endianness, FileKind, ReadCache, elf};

/// The number of bytes to compress between two checks for a stop request.
const PIECE_SIZE: u64 = 16 << 20;

/// A section that has bytes in the file.
struct Section {
    /// The offset of the section's header in the section table.
    header: usize,
    flags: u64,
    offset: u64,
    size: u64,
    alignment: u64,
    should_compress: bool,
}

/// The section table of an ELF file, and what is needed to rewrite it.
struct Layout {
    endian: Endianness,
    /// The size in bytes of an address, and of the other fields that are as wide.
    word_size: usize,
    table: Vec<u8>,
    /// The sections, in the order in which the file contains them.
    sections: Vec<Section>,
}

/// Replaces the file with a copy whose debug sections are compressed. The sections from the first
/// debug section onwards are moved up to close the gaps.
pub(crate) fn compress(path: &Path, stop: &Stop) -> Result<()> {
    let data = ReadCache::new(File::open(path)?);
    let directory = path.parent().context("the debug file has no parent directory")?;
    let mut layout = match FileKind::parse(&data)? {
        FileKind::Elf32 => Layout::read::<elf::FileHeader32<Endianness>>(&data)?,
        _ => Layout::read::<elf::FileHeader64<Endianness>>(&data)?,
    };
    let Some(first) = layout.sections.iter().position(|section| section.should_compress) else {
        return Ok(());
    };
    let moving = layout.sections.split_off(first);
    let compressed = parallel::map(&moving, parallel::processors(), |section| {
        if section.should_compress {
            layout.compress_section(section, path, directory, stop).map(Some)
        } else {
            Ok(None)
        }
    })?;

    let mut output = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut File::open(path)?.take(moving[0].offset), &mut output)?;
    let word_size = layout.word_size;
    for (section, compressed) in moving.iter().zip(compressed) {
        let mut flags = section.flags;
        let mut alignment = section.alignment;
        let mut content = open(path, section)?;
        if let Some(compressed) = compressed
            && compressed.limit() < section.size
        {
            content = compressed;
            alignment = word_size as u64;
            flags |= elf::SHF_COMPRESSED.0;
        }
        let offset = align(output.as_file_mut(), alignment)?;
        let size = io::copy(&mut content, output.as_file_mut())?;

        // These are the offsets of `sh_flags`, `sh_offset`, `sh_size` and `sh_addralign`.
        let fields = [
            (8, flags),
            (8 + 2 * word_size, offset),
            (8 + 3 * word_size, size),
            (16 + 4 * word_size, alignment),
        ];
        for (field_offset, value) in fields {
            let bytes = layout.bytes(value, word_size);
            layout.table[section.header + field_offset..][..word_size].copy_from_slice(&bytes);
        }
    }

    let table = align(output.as_file_mut(), word_size as u64)?;
    output.write_all(&layout.table)?;
    // Point `e_shoff` in the file header at the new section table.
    output.as_file().write_all_at(&layout.bytes(table, word_size), 24 + 2 * word_size as u64)?;
    output.persist(path)?;
    Ok(())
}

impl Layout {
    fn read<H: FileHeader<Endian = Endianness>>(data: &ReadCache<File>) -> Result<Self> {
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let table = header.sections(endian, data)?;
        let mut sections = Vec::new();
        for (number, section) in table.iter().enumerate() {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let flags = section.sh_flags(endian);
            let is_plain = (flags & (elf::SHF_COMPRESSED | elf::SHF_ALLOC)).0 == 0;
            let is_debug = table.section_name(endian, section)?.starts_with(b".debug_");
            sections.push(Section {
                header: number * size_of::<H::SectionHeader>(),
                flags: flags.0,
                offset,
                size,
                alignment: section.sh_addralign(endian).into(),
                should_compress: is_plain && is_debug && size > 0,
            });
        }
        sections.sort_by_key(|section| (section.offset, section.size));
        Ok(Self {
            endian,
            word_size: if header.is_class_64() { 8 } else { 4 },
            table: object::bytes_of_slice(table.iter().as_slice()).to_vec(),
            sections,
        })
    }

    /// Encodes a number in `width` bytes, in the file's byte order.
    fn bytes(&self, number: u64, width: usize) -> Vec<u8> {
        if self.endian.is_big_endian() {
            number.to_be_bytes()[8 - width..].to_vec()
        } else {
            number.to_le_bytes()[..width].to_vec()
        }
    }

    /// Compresses a section into an anonymous temporary file.
    fn compress_section(
        &self,
        section: &Section,
        path: &Path,
        directory: &Path,
        stop: &Stop,
    ) -> Result<io::Take<File>> {
        let mut output = BufWriter::new(tempfile::tempfile_in(directory)?);
        output.write_all(&self.bytes(elf::ELFCOMPRESS_ZLIB.0.into(), 4))?;
        output.write_all(&vec![0; self.word_size - 4])?;
        for number in [section.size, section.alignment] {
            output.write_all(&self.bytes(number, self.word_size))?;
        }
        let mut input = io::BufReader::with_capacity(1 << 16, open(path, section)?);
        let mut encoder = ZlibEncoder::new(output, flate2::Compression::default());
        while io::copy(&mut input.by_ref().take(PIECE_SIZE), &mut encoder)? > 0 {
            stop.check()?;
        }
        let mut output = encoder.finish()?.into_inner()?;
        let size = output.stream_position()?;
        output.rewind()?;
        Ok(output.take(size))
    }
}

fn open(path: &Path, section: &Section) -> Result<io::Take<File>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(section.offset))?;
    Ok(file.take(section.size))
}

/// Seeks to the next multiple of `alignment`, and returns the new position.
fn align(file: &mut File, alignment: u64) -> Result<u64> {
    ensure!(alignment <= PIECE_SIZE, "a section requires an alignment of {alignment} bytes");
    let position = file.stream_position()?.next_multiple_of(alignment.max(1));
    Ok(file.seek(SeekFrom::Start(position))?)
}

#[test]
fn compression_keeps_the_contents_in_either_width_and_byte_order() {
    let directory = tempfile::tempdir().unwrap();
    let sh = |script: &str| {
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&directory).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    sh("for n in $(seq 50); do echo \"int f$n(long x) { return x * $n; }\"; done >code.c");
    for flag in ["", "-mbig-endian", "-mabi=ilp32", "-gz"] {
        sh(&format!("aarch64-linux-gnu-gcc -g -O2 -shared -nostdlib {flag} -o code code.c"));
        let read = "readelf --debug-dump --symbols --notes --segments code";
        let before = sh(read);
        compress(&directory.path().join("code"), &Stop::default()).unwrap();
        assert_eq!(sh(read), before, "{flag}");
        sh("readelf --wide --sections code | grep 'debug_info .* C '");
    }
}
