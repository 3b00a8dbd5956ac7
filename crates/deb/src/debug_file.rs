//! Compressing the sections of a debug file. objcopy can do it too, but on one processor and at half
//! the speed, which makes it a third of a nightly's wait.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::parallel;
use debwright_base::stop::Stop;
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endian, Endianness, FileKind, ReadCache, elf};

const PIECE: u64 = 16 << 20;

/// One that has bytes in the file.
struct Section {
    /// Where its header is in the table.
    header: usize,
    flags: u64,
    offset: u64,
    size: u64,
    alignment: u64,
    is_to_shrink: bool,
}

struct Layout {
    endian: Endianness,
    /// The bytes of an address, and of the other numbers that are as wide.
    word: usize,
    table: Vec<u8>,
    /// In the order of the file.
    sections: Vec<Section>,
}

/// Replaces the file. The sections from the first debug section on move closer together.
pub fn compress(path: &Path, stop: &Stop) -> Result<()> {
    let (data, directory) =
        (ReadCache::new(File::open(path)?), path.parent().context("no directory")?);
    let mut layout = match FileKind::parse(&data)? {
        FileKind::Elf32 => Layout::read::<elf::FileHeader32<Endianness>>(&data)?,
        _ => Layout::read::<elf::FileHeader64<Endianness>>(&data)?,
    };
    let Some(first) = layout.sections.iter().position(|it| it.is_to_shrink) else { return Ok(()) };
    let moving = layout.sections.split_off(first);
    let shrunk = parallel::map(&moving, parallel::processors(), |section| {
        section.is_to_shrink.then(|| layout.shrink(section, path, directory, stop)).transpose()
    })?;

    let mut output = tempfile::NamedTempFile::new_in(directory)?;
    io::copy(&mut File::open(path)?.take(moving[0].offset), &mut output)?;
    let word = layout.word;
    for (section, shrunk) in moving.iter().zip(shrunk) {
        let (mut flags, mut alignment) = (section.flags, section.alignment);
        let mut content = open(path, section)?;
        if let Some(shrunk) = shrunk.filter(|it| it.limit() < section.size) {
            (content, alignment) = (shrunk, word as u64);
            flags |= elf::SHF_COMPRESSED.0;
        }
        let offset = align(output.as_file_mut(), alignment)?;
        let size = io::copy(&mut content, output.as_file_mut())?;
        let fields =
            [(8, flags), (8 + 2 * word, offset), (8 + 3 * word, size), (16 + 4 * word, alignment)];
        for (at, value) in fields {
            let bytes = layout.bytes(value, word);
            layout.table[section.header + at..][..word].copy_from_slice(&bytes);
        }
    }
    let table = align(output.as_file_mut(), word as u64)?;
    output.write_all(&layout.table)?;
    // `e_shoff`
    output.as_file().write_all_at(&layout.bytes(table, word), 24 + 2 * word as u64)?;
    output.persist(path)?;
    Ok(())
}

impl Layout {
    fn read<H: FileHeader<Endian = Endianness>>(data: &ReadCache<File>) -> Result<Self> {
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let (table, mut sections) = (header.sections(endian, data)?, Vec::new());
        for (number, section) in table.iter().enumerate() {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let flags = section.sh_flags(endian);
            let is_plain = (flags & (elf::SHF_COMPRESSED | elf::SHF_ALLOC)).0 == 0;
            let is_debug = table.section_name(endian, section)?.starts_with(b".debug_");
            let (header, alignment) =
                (number * size_of::<H::SectionHeader>(), section.sh_addralign(endian).into());
            let is_to_shrink = is_plain && is_debug && size > 0;
            sections.push(Section {
                header,
                flags: flags.0,
                offset,
                size,
                alignment,
                is_to_shrink,
            });
        }
        sections.sort_by_key(|it| (it.offset, it.size));
        Ok(Self {
            endian,
            word: if header.is_class_64() { 8 } else { 4 },
            table: object::bytes_of_slice(table.iter().as_slice()).to_vec(),
            sections,
        })
    }

    fn bytes(&self, number: u64, width: usize) -> Vec<u8> {
        if self.endian.is_big_endian() {
            number.to_be_bytes()[8 - width..].to_vec()
        } else {
            number.to_le_bytes()[..width].to_vec()
        }
    }

    /// The section as it is once compressed, in a file without a name.
    fn shrink(
        &self,
        section: &Section,
        path: &Path,
        directory: &Path,
        stop: &Stop,
    ) -> Result<io::Take<File>> {
        let mut output = BufWriter::new(tempfile::tempfile_in(directory)?);
        output.write_all(&self.bytes(elf::ELFCOMPRESS_ZLIB.0.into(), 4))?;
        output.write_all(&vec![0; self.word - 4])?;
        for number in [section.size, section.alignment] {
            output.write_all(&self.bytes(number, self.word))?;
        }
        let mut input = io::BufReader::with_capacity(1 << 16, open(path, section)?);
        let mut encoder = flate2::write::ZlibEncoder::new(output, flate2::Compression::default());
        while io::copy(&mut input.by_ref().take(PIECE), &mut encoder)? > 0 {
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

/// Returns the new position.
fn align(file: &mut File, alignment: u64) -> Result<u64> {
    ensure!(alignment <= PIECE, "a section asks for an alignment of {alignment} bytes");
    let position = file.stream_position()?.next_multiple_of(alignment.max(1));
    Ok(file.seek(SeekFrom::Start(position))?)
}

#[test]
fn readelf_finds_the_same_in_either_width_and_byte_order() {
    let directory = tempfile::tempdir().unwrap();
    let sh = |script: &str| {
        let mut shell = std::process::Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&directory).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    sh("for n in $(seq 50); do echo \"int f$n(long it) { return it * $n; }\"; done >code.c");
    for flag in ["", "-mbig-endian", "-mabi=ilp32", "-gz"] {
        sh(&format!("aarch64-linux-gnu-gcc -g -O2 -shared -nostdlib {flag} -o code code.c"));
        let read = "readelf --debug-dump --symbols --notes --segments code";
        let before = sh(read);
        compress(&directory.path().join("code"), &Stop::default()).unwrap();
        assert_eq!(sh(read), before, "{flag}");
        sh("readelf --wide --sections code | grep 'debug_info .* C '");
    }
}
