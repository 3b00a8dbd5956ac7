//! Finds the libraries that an ELF file may open with `dlopen`.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};

use crate::elf;
use crate::libraries::Library;
use crate::references::{Kind, Reference};
use crate::tree::{Tree, name_of};

/// Returns the file names that end in `.so` among the constants of a file that calls `dlopen`.
pub fn library_names(path: &Path) -> Result<BTreeSet<String>> {
    let data = ReadCache::new(File::open(path)?);
    let Ok(file) = object::File::parse(&data) else { return Ok(BTreeSet::new()) };
    let calls_dlopen = file
        .dynamic_symbols()
        .any(|symbol| symbol.is_undefined() && matches!(symbol.name(), Ok("dlopen" | "dlmopen")));
    let constants = match file.section_by_name(".rodata") {
        Some(section) if calls_dlopen => section.data()?,
        _ => return Ok(BTreeSet::new()),
    };
    let is_name_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"._+-".contains(byte);
    let names = constants
        .split(|byte| *byte == 0)
        .filter(|text| text.ends_with(b".so"))
        .filter_map(|text| text.rsplit(|byte| !is_name_byte(byte)).next());
    Ok(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}

/// Returns a reference for each development link of `libraries` that the tree's code opens,
/// together with the link's path.
pub fn development_links(tree: &Tree, libraries: &[Library]) -> Result<Vec<(Reference, PathBuf)>> {
    let link_of = |library: &Library| {
        let link = library.path.with_file_name(format!("{}.so", library.stem()));
        (link != library.path && tree.resolve(&link)? == library.path).then_some(link)
    };
    let links: Vec<_> = libraries.iter().filter_map(link_of).collect();
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for (path, _) in tree.elf_files().filter(|(_, elf)| elf.kind != elf::Kind::Object) {
        let Ok(staged) = tree.staged(path) else { continue };
        let names = library_names(&staged)?;
        for link in links.iter().filter(|link| names.contains(name_of(link))) {
            let written = name_of(link).to_owned();
            let reference = Reference { from: path.to_owned(), kind: Kind::Opened, written };
            found.push((reference, link.clone()));
        }
    }
    Ok(found)
}
