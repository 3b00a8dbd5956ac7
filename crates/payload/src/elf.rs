//! What an ELF file tells the dynamic linker. Only the headers and the dynamic tables are read.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_model::Architecture;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, ProgramHeader, Rel, Rela, SectionHeader, SectionTable, Sym};
use object::read::{ReadCache, ReadRef, StringTable};
use object::{Endianness, elf};

#[derive(Debug, Default)]
pub struct Elf {
    /// `None` for code that no Debian system runs itself, such as a GPU's.
    pub architecture: Option<&'static Architecture>,
    pub kind: Kind,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    /// The directories of RUNPATH, or else of RPATH.
    pub runpath: Vec<String>,
    /// In hexadecimal.
    pub build_id: Option<String>,
    pub has_debug_info: bool,
    pub has_symbol_table: bool,
    /// Whether data follows the image, as in a program that carries an archive.
    pub has_trailer: bool,
    /// Whether the loader must make the stack executable for it.
    pub needs_executable_stack: bool,
    /// Without the symbols that the toolchain adds to any library.
    pub exports: Vec<Symbol>,
    pub imports: Vec<Symbol>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// A library or a plugin.
    Shared,
    Program,
    /// Not yet linked.
    #[default]
    Object,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub version: Option<String>,
    pub binding: elf::SymbolBind,
    pub kind: elf::SymbolType,
    pub address: u64,
}

/// Which of the dynamic symbols to read. Those of a whole tree would make memory grow with the payload.
#[derive(Clone, Copy, PartialEq)]
pub enum Symbols {
    None,
    Imports,
    All,
}

impl Symbol {
    /// `name@version`, as dpkg's symbols files have it.
    pub fn key(&self) -> String {
        format!("{}@{}", self.name, self.version.as_deref().unwrap_or("Base"))
    }
}

impl Elf {
    /// `None` if the file is no ELF file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Self::read_with(path, Symbols::All)
    }

    pub fn read_with(path: &Path, wanted: Symbols) -> Result<Option<Self>> {
        let read = || {
            let (file, mut start) = (File::open(path)?, [0; 5]);
            file.read_at(&mut start, 0)?;
            Self::parse(&start, &ReadCache::new(file), wanted)
        };
        read().with_context(|| format!("cannot read {} as an ELF file", path.display()))
    }

    /// Reads no more than the file's header.
    pub fn architecture_of(path: &Path) -> Option<&'static Architecture> {
        let data = ReadCache::new(File::open(path).ok()?);
        match elf::FileHeader64::<Endianness>::parse(&data) {
            Ok(header) => architecture(header),
            Err(_) => architecture(elf::FileHeader32::<Endianness>::parse(&data).ok()?),
        }
    }

    /// The first ELF member of a static library, if the file is one.
    pub fn read_archive(path: &Path) -> Result<Option<Self>> {
        let data = ReadCache::new(File::open(path)?);
        if data.read_bytes_at(0, 8) != Ok(b"!<arch>\n") {
            return Ok(None);
        }
        for member in ArchiveFile::parse(&data)?.members() {
            let (at, size) = member?.file_range();
            let start = data.read_bytes_at(at, 5).unwrap_or_default();
            if let Some(member) = Self::parse(start, data.range(at, size), Symbols::None)? {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    fn parse<'a>(start: &[u8], data: impl ReadRef<'a>, wanted: Symbols) -> Result<Option<Self>> {
        match start {
            b"\x7fELF\x01" => parse::<elf::FileHeader32<Endianness>, _>(data, wanted).map(Some),
            b"\x7fELF\x02" => parse::<elf::FileHeader64<Endianness>, _>(data, wanted).map(Some),
            _ => Ok(None),
        }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn architecture(header: &impl FileHeader) -> Option<&'static Architecture> {
    let endian = header.endian().ok()?;
    Architecture::of(
        header.e_machine(endian),
        if header.is_class_64() { 64 } else { 32 },
        header.is_little_endian(),
        header.e_flags(endian).0 & elf::EF_ARM_ABI_FLOAT_SOFT != 0,
    )
}

fn parse<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    data: R,
    wanted: Symbols,
) -> Result<Elf> {
    let header = H::parse(data)?;
    let endian = header.endian()?;
    let mut found = Elf { architecture: architecture(header), ..Elf::default() };
    let sections = header.sections(endian, data)?;
    let segments = header.program_headers(endian, data)?;
    let has_segment = |kind| segments.iter().any(|segment| segment.p_type(endian) == kind);
    ensure!(
        !(sections.is_empty() && has_segment(elf::PT_DYNAMIC)),
        "its section headers were removed; install it unstripped"
    );
    let stack = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_GNU_STACK);
    found.needs_executable_stack = match stack {
        Some(segment) => segment.p_flags(endian).0 & elf::PF_X.0 != 0,
        // Newer architectures default to a stack that is not executable.
        None => [elf::EM_386, elf::EM_X86_64, elf::EM_ARM].contains(&header.e_machine(endian)),
    };
    for section in sections.iter() {
        let name = sections.section_name(endian, section).unwrap_or_default();
        found.has_debug_info |= matches!(name, b".debug_info" | b".zdebug_info");
        found.has_symbol_table |= section.sh_type(endian) == elf::SHT_SYMTAB;
        if let Some(mut notes) = section.notes(endian, data)? {
            while let Ok(Some(note)) = notes.next() {
                let is_id = note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID;
                if is_id && (2..=64).contains(&note.desc().len()) {
                    found.build_id = Some(hex::encode(note.desc()));
                }
            }
        }
    }

    let table = u64::from(header.e_shentsize(endian)) * sections.len() as u64;
    let ranges = (sections.iter().filter_map(|section| section.file_range(endian)))
        .chain(segments.iter().map(|segment| segment.file_range(endian)))
        .chain([(header.e_shoff(endian).into(), table)]);
    let end = ranges.map(|(start, size)| start.saturating_add(size)).max().unwrap_or_default();
    found.has_trailer = has_data_after(data, end);

    let dynamic = sections.dynamic_table(endian, data)?;
    let (mut rpath, mut runpath, mut is_pie) = (None, None, false);
    for entry in &dynamic {
        match entry.tag {
            elf::DT_SONAME => found.soname = Some(text(dynamic.string(entry)?)),
            elf::DT_NEEDED => found.needed.push(text(dynamic.string(entry)?)),
            elf::DT_RPATH => rpath = Some(text(dynamic.string(entry)?)),
            elf::DT_RUNPATH => runpath = Some(text(dynamic.string(entry)?)),
            elf::DT_FLAGS_1 => is_pie = entry.val & elf::DF_1_PIE.0 != 0,
            _ => {}
        }
    }
    let directories = runpath.or(rpath).filter(|list| !list.is_empty());
    found.runpath = directories.iter().flat_map(|list| list.split(':')).map(String::from).collect();
    let runs = is_pie || (has_segment(elf::PT_INTERP) && found.soname.is_none());
    found.kind = match header.e_type(endian) {
        elf::ET_DYN if !runs => Kind::Shared,
        elf::ET_DYN | elf::ET_EXEC => Kind::Program,
        _ => Kind::Object,
    };
    if wanted != Symbols::None {
        read_symbols(&mut found, header, &sections, data, wanted)?;
    }
    Ok(found)
}

/// A few zeros are padding, as tools that edit ELF files leave it.
fn has_data_after<'a>(data: impl ReadRef<'a>, end: u64) -> bool {
    let rest = data.len().unwrap_or_default().saturating_sub(end);
    rest > 4096 || data.read_bytes_at(end, rest).unwrap_or_default().iter().any(|byte| *byte != 0)
}

fn read_symbols<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    found: &mut Elf,
    header: &H,
    sections: &SectionTable<'a, H, R>,
    data: R,
    wanted: Symbols,
) -> Result<()> {
    let endian = header.endian()?;
    let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
    if symbols.is_empty() {
        return Ok(());
    }
    let versions = sections.versions(endian, data)?.unwrap_or_default();

    // A program defines its copy of a library's variable, and still needs the library's.
    let mut copied = HashSet::new();
    if let Some(architecture) = found.architecture.filter(|_| found.kind == Kind::Program) {
        let (copy, mips) = (architecture.copy_relocation, header.is_mips64el(endian));
        for section in sections.iter().filter(|section| section.link(endian) == symbols.section()) {
            if let Some((all, _)) = section.rela(endian, data)? {
                let copies = all.iter().filter(|entry| entry.r_type(endian, mips).0 == copy);
                copied.extend(copies.map(|entry| entry.r_sym(endian, mips) as usize));
            } else if let Some((all, _)) = section.rel(endian, data)? {
                let copies = all.iter().filter(|entry| entry.r_type(endian).0 == copy);
                copied.extend(copies.map(|entry| entry.r_sym(endian) as usize));
            }
        }
    }

    // Imports are few, so their names are read one by one, but that fails for one of over 4 KiB.
    let name = |entry: &H::Sym| {
        let alone = (wanted == Symbols::Imports).then(|| symbols.symbol_name(endian, entry).ok());
        alone.flatten().map_or_else(
            || {
                let names = sections.section(symbols.string_section())?.data(endian, data)?;
                entry.name(endian, StringTable::<R>::new(names))
            },
            Ok,
        )
    };
    for (index, entry) in symbols.enumerate().filter(|(_, entry)| !entry.is_local()) {
        let is_import = entry.is_undefined(endian) || copied.contains(&index.0);
        if !is_import && wanted == Symbols::Imports {
            continue;
        }
        let version = versions.version(versions.version_index(endian, index).index())?;
        let symbol = Symbol {
            name: text(name(entry)?),
            version: version.map(|version| text(version.name())),
            binding: entry.st_bind(),
            kind: entry.st_type(),
            address: entry.st_value(endian).into(),
        };
        if is_import {
            found.imports.push(symbol);
        } else if !is_from_toolchain(&symbol.name) {
            found.exports.push(symbol);
        }
    }
    Ok(())
}

/// Names that linkers and compilers export unasked, and that dpkg leaves out of symbols files.
fn is_from_toolchain(name: &str) -> bool {
    const NAMES: &str = "_DYNAMIC _GLOBAL_OFFSET_TABLE_ _PROCEDURE_LINKAGE_TABLE_ _SDA2_BASE_ \
        _SDA_BASE_ __bss_end __bss_end__ __bss_start __bss_start__ __data_start \
        __do_global_ctors_aux __do_global_dtors_aux __do_jv_register_classes __end__ __exidx_end \
        __exidx_start __gmon_start__ __gnu_local_gp _bss_end__ _edata _end _fbss _fdata _fini \
        _ftext _gp _init";
    const PREFIXES: [&str; 6] =
        ["__aeabi_", ".gomp_critical_user_", "_restfpr_", "_restgpr_", "_savefpr_", "_savegpr_"];
    name.starts_with(['_', '.'])
        && !name.starts_with("_Z")
        && (NAMES.split(' ').any(|known| known == name)
            || PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}
