//! Reads the dynamic linking metadata of ELF files. Only the headers and dynamic tables are read.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::Architecture;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, ProgramHeader, Rel, Rela, SectionHeader, SectionTable, Sym};
use object::read::{ReadCache, ReadRef, StringTable};
use object::{Endianness, SectionIndex, elf};

/// The metadata of an ELF file.
#[derive(Debug, Default)]
pub struct Elf {
    /// The Debian architecture, or `None` for code that no Debian system runs directly, such as GPU
    /// code.
    pub architecture: Option<&'static Architecture>,
    pub kind: Kind,
    pub soname: Option<String>,
    /// The SONAMEs of the libraries that the file links to.
    pub needed: Vec<String>,
    /// The directories in RUNPATH, or in RPATH if there is no RUNPATH.
    pub runpath: Vec<String>,
    /// The GNU build id, in hexadecimal.
    pub build_id: Option<String>,
    pub has_debug_info: bool,
    pub has_symbol_table: bool,
    /// Whether data follows the ELF image, as in a program with an appended archive.
    pub has_trailer: bool,
    /// Whether the loader must make the stack executable for this file.
    pub needs_executable_stack: bool,
    /// The exported symbols, except for those that the toolchain adds to every library.
    pub exports: Vec<Symbol>,
    pub imports: Vec<Symbol>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// A library or a plugin.
    Shared,
    Program,
    /// An object file that has not been linked.
    #[default]
    Object,
}

/// A dynamic symbol.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub version: Option<String>,
    /// Whether programs that are linked now get this version of the symbol.
    pub is_default_version: bool,
    pub binding: elf::SymbolBind,
    pub kind: elf::SymbolType,
    pub address: u64,
    /// The size in bytes.
    pub size: u64,
    /// Whether a program can write to the symbol's memory, once the library has been loaded.
    pub is_writable: bool,
    /// Whether the library always uses its own definition, even if a program has a copy.
    pub is_protected: bool,
}

/// Which dynamic symbols to read. Keeping the symbols of a whole tree would make memory use grow
/// with the payload.
#[derive(Clone, Copy, PartialEq)]
pub enum Symbols {
    None,
    Imports,
    All,
}

impl Symbol {
    /// Creates the symbol of a global function.
    pub fn function(name: &str, version: Option<&str>) -> Self {
        Self {
            name: name.to_owned(),
            version: version.map(String::from),
            is_default_version: true,
            binding: elf::STB_GLOBAL,
            kind: elf::STT_FUNC,
            address: 0,
            size: 0,
            is_writable: false,
            is_protected: false,
        }
    }

    pub fn is_function(&self) -> bool {
        self.kind == elf::STT_FUNC || self.kind == elf::STT_GNU_IFUNC
    }

    pub fn is_variable(&self) -> bool {
        self.kind == elf::STT_OBJECT || self.kind == elf::STT_TLS
    }

    /// Returns `name@version`, as written in dpkg's symbols files.
    pub fn key(&self) -> String {
        format!("{}@{}", self.name, self.version.as_deref().unwrap_or("Base"))
    }
}

impl Elf {
    /// Reads a file with all its dynamic symbols. Returns `None` if it is not an ELF file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Self::read_with(path, Symbols::All)
    }

    /// Reads a file with the selected symbols. Returns `None` if it is not an ELF file.
    pub fn read_with(path: &Path, selection: Symbols) -> Result<Option<Self>> {
        let read = || {
            let file = File::open(path)?;
            let mut magic = [0; 5];
            file.read_at(&mut magic, 0)?;
            Self::parse(&magic, &ReadCache::new(file), selection)
        };
        read().with_context(|| format!("cannot read {} as an ELF file", path.display()))
    }

    /// Returns the file's architecture, reading only the ELF header.
    pub fn architecture_of(path: &Path) -> Option<&'static Architecture> {
        let data = ReadCache::new(File::open(path).ok()?);
        match elf::FileHeader64::<Endianness>::parse(&data) {
            Ok(header) => architecture(header),
            Err(_) => architecture(elf::FileHeader32::<Endianness>::parse(&data).ok()?),
        }
    }

    /// Reads the first ELF member of a static library. Returns `None` if the file is not an
    /// archive, or has no ELF member.
    pub(crate) fn read_archive(path: &Path) -> Result<Option<Self>> {
        let data = ReadCache::new(File::open(path)?);
        if data.read_bytes_at(0, 8) != Ok(b"!<arch>\n") {
            return Ok(None);
        }
        for member in ArchiveFile::parse(&data)?.members() {
            let (offset, size) = member?.file_range();
            let magic = data.read_bytes_at(offset, 5).unwrap_or_default();
            if let Some(member) = Self::parse(magic, data.range(offset, size), Symbols::None)? {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// Reads a file's contents with all its dynamic symbols. Returns `None` if it is not an ELF
    /// file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Option<Self>> {
        Self::parse(bytes.get(..5).unwrap_or_default(), bytes, Symbols::All)
    }

    fn parse<'a>(magic: &[u8], data: impl ReadRef<'a>, selection: Symbols) -> Result<Option<Self>> {
        match magic {
            b"\x7fELF\x01" => parse::<elf::FileHeader32<Endianness>, _>(data, selection).map(Some),
            b"\x7fELF\x02" => parse::<elf::FileHeader64<Endianness>, _>(data, selection).map(Some),
            _ => Ok(None),
        }
    }
}

fn lossy_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn architecture(header: &impl FileHeader) -> Option<&'static Architecture> {
    let endian = header.endian().ok()?;
    Architecture::of(
        header.e_machine(endian),
        if header.is_class_64() { 64 } else { 32 },
        header.is_little_endian(),
        header.e_flags(endian).0,
    )
}

fn parse<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    data: R,
    selection: Symbols,
) -> Result<Elf> {
    let header = H::parse(data)?;
    let endian = header.endian()?;
    let mut parsed = Elf { architecture: architecture(header), ..Elf::default() };
    let sections = header.sections(endian, data)?;
    let segments = header.program_headers(endian, data)?;
    let has_segment = |kind| segments.iter().any(|segment| segment.p_type(endian) == kind);
    ensure!(
        !(sections.is_empty() && has_segment(elf::PT_DYNAMIC)),
        Diagnostic::new("the section headers have been removed")
            .hint("install the file without stripping it")
    );

    let stack = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_GNU_STACK);
    parsed.needs_executable_stack = match stack {
        Some(segment) => segment.p_flags(endian).0 & elf::PF_X.0 != 0,
        // Newer architectures default to a stack that is not executable.
        None => [elf::EM_386, elf::EM_X86_64, elf::EM_ARM].contains(&header.e_machine(endian)),
    };

    for section in sections.iter() {
        let name = sections.section_name(endian, section).unwrap_or_default();
        parsed.has_debug_info |= matches!(name, b".debug_info" | b".zdebug_info");
        parsed.has_symbol_table |= section.sh_type(endian) == elf::SHT_SYMTAB;
        if let Some(mut notes) = section.notes(endian, data)? {
            while let Ok(Some(note)) = notes.next() {
                let is_build_id =
                    note.name() == b"GNU" && note.n_type(endian) == elf::NT_GNU_BUILD_ID;
                if is_build_id && (2..=64).contains(&note.desc().len()) {
                    parsed.build_id = Some(hex::encode(note.desc()));
                }
            }
        }
    }

    let table_size = u64::from(header.e_shentsize(endian)) * sections.len() as u64;
    let ranges = sections
        .iter()
        .filter_map(|section| section.file_range(endian))
        .chain(segments.iter().map(|segment| segment.file_range(endian)))
        .chain([(header.e_shoff(endian).into(), table_size)]);
    let end = ranges.map(|(offset, size)| offset.saturating_add(size)).max().unwrap_or_default();
    parsed.has_trailer = has_data_after(data, end);

    let dynamic = sections.dynamic_table(endian, data)?;
    let mut rpath = None;
    let mut runpath = None;
    let mut is_pie = false;
    for entry in &dynamic {
        match entry.tag {
            elf::DT_SONAME => parsed.soname = Some(lossy_string(dynamic.string(entry)?)),
            elf::DT_NEEDED => parsed.needed.push(lossy_string(dynamic.string(entry)?)),
            elf::DT_RPATH => rpath = Some(lossy_string(dynamic.string(entry)?)),
            elf::DT_RUNPATH => runpath = Some(lossy_string(dynamic.string(entry)?)),
            elf::DT_FLAGS_1 => is_pie = entry.val & elf::DF_1_PIE.0 != 0,
            _ => {}
        }
    }
    if let Some(directories) = runpath.or(rpath)
        && !directories.is_empty()
    {
        parsed.runpath = directories.split(':').map(String::from).collect();
    }

    let is_program = is_pie || (has_segment(elf::PT_INTERP) && parsed.soname.is_none());
    parsed.kind = match header.e_type(endian) {
        elf::ET_DYN if !is_program => Kind::Shared,
        elf::ET_DYN | elf::ET_EXEC => Kind::Program,
        _ => Kind::Object,
    };
    if selection != Symbols::None {
        read_symbols(&mut parsed, header, &sections, data, selection)?;
    }
    Ok(parsed)
}

/// Returns whether data follows the offset `end`. A few zeros do not count, because tools that edit
/// ELF files leave such padding.
fn has_data_after<'a>(data: impl ReadRef<'a>, end: u64) -> bool {
    let rest = data.len().unwrap_or_default().saturating_sub(end);
    rest > 4096 || data.read_bytes_at(end, rest).unwrap_or_default().iter().any(|byte| *byte != 0)
}

fn read_symbols<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    parsed: &mut Elf,
    header: &H,
    sections: &SectionTable<'a, H, R>,
    data: R,
    selection: Symbols,
) -> Result<()> {
    let endian = header.endian()?;
    let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM)?;
    if symbols.is_empty() {
        return Ok(());
    }
    let versions = sections.versions(endian, data)?.unwrap_or_default();

    // A program defines its own copy of a library's variable, but still imports the variable.
    let copied = match parsed.architecture {
        Some(architecture) if parsed.kind == Kind::Program => {
            copy_relocated_symbols(architecture, header, sections, symbols.section(), data)?
        }
        _ => HashSet::new(),
    };

    // The loader makes these segments read-only after it has relocated them.
    let segments = header.program_headers(endian, data)?;
    let is_in_relro = |address: u64| {
        segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_GNU_RELRO).any(
            |segment| {
                let offset = address.checked_sub(segment.p_vaddr(endian).into());
                offset.is_some_and(|offset| offset < segment.p_memsz(endian).into())
            },
        )
    };
    let is_writable = |index, entry: &H::Sym| {
        let section = symbols.symbol_section(endian, entry, index).ok().flatten();
        let section = section.and_then(|section| sections.section(section).ok());
        section.is_some_and(|section| section.sh_flags(endian).0 & elf::SHF_WRITE.0 != 0)
            && (entry.st_type() == elf::STT_TLS || !is_in_relro(entry.st_value(endian).into()))
    };

    // Imports are few, so their names are read individually. That fails for a name longer than
    // 4 KiB, in which case the whole string table is read.
    let name = |entry: &H::Sym| {
        if selection == Symbols::Imports
            && let Ok(name) = symbols.symbol_name(endian, entry)
        {
            return Ok(name);
        }
        let names = sections.section(symbols.string_section())?.data(endian, data)?;
        entry.name(endian, StringTable::<R>::new(names))
    };

    for (index, entry) in symbols.enumerate().filter(|(_, entry)| !entry.is_local()) {
        let is_import = entry.is_undefined(endian) || copied.contains(&index.0);
        if !is_import && selection == Symbols::Imports {
            continue;
        }
        let version_index = versions.version_index(endian, index);
        let version = versions.version(version_index.index())?;
        let symbol = Symbol {
            name: lossy_string(name(entry)?),
            version: version.map(|version| lossy_string(version.name())),
            is_default_version: !version_index.is_hidden(),
            binding: entry.st_bind(),
            kind: entry.st_type(),
            address: entry.st_value(endian).into(),
            size: entry.st_size(endian).into(),
            is_writable: is_writable(index, entry),
            is_protected: entry.st_visibility() == elf::STV_PROTECTED,
        };
        if is_import {
            parsed.imports.push(symbol);
        } else if !is_from_toolchain(&symbol.name) {
            parsed.exports.push(symbol);
        }
    }
    Ok(())
}

/// Returns the indices of the symbols in `symbol_table` that have a copy relocation.
fn copy_relocated_symbols<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(
    architecture: &Architecture,
    header: &H,
    sections: &SectionTable<'a, H, R>,
    symbol_table: SectionIndex,
    data: R,
) -> Result<HashSet<usize>> {
    let endian = header.endian()?;
    let copy_type = architecture.copy_relocation;
    let is_mips64el = header.is_mips64el(endian);

    let mut indices = HashSet::new();
    for section in sections.iter().filter(|section| section.link(endian) == symbol_table) {
        if let Some((relocations, _)) = section.rela(endian, data)? {
            let copies =
                relocations.iter().filter(|entry| entry.r_type(endian, is_mips64el).0 == copy_type);
            indices.extend(copies.map(|entry| entry.r_sym(endian, is_mips64el) as usize));
        } else if let Some((relocations, _)) = section.rel(endian, data)? {
            let copies = relocations.iter().filter(|entry| entry.r_type(endian).0 == copy_type);
            indices.extend(copies.map(|entry| entry.r_sym(endian) as usize));
        }
    }
    Ok(indices)
}

/// Returns whether linkers or compilers export this name by themselves. dpkg leaves the same names
/// out of symbols files.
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
