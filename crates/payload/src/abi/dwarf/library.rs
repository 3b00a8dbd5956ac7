//! Reads the types of a library's exports. Types that no export refers to are not read.

use anyhow::Result;
use debwright_base::stop::Stop;
use gimli::EndianSlice;

use super::classes::is_private_member;
use super::entries::Units;
use super::index::{Index, Wanted};
use super::reader::Reader;
use super::sections::Sections;
use crate::abi::corpus::Corpus;
use crate::elf::Elf;

/// Reads the types of the library's exports. `shared` is the supplementary file that `own` refers
/// to, if any.
pub fn read_library(
    own: &Sections,
    shared: Option<&Sections>,
    library: &Elf,
    stop: &Stop,
) -> Result<Corpus> {
    let shared = shared.map(|sections| &sections.dwarf);
    let dwarf = own.dwarf.borrow_with_sup(shared, |section| EndianSlice::new(section, own.endian));
    let units = Units::new(&dwarf, stop)?;
    let index = Index::new(&units, Wanted::Exports(library), stop)?;

    let mut corpus =
        Corpus { used_classes: index.class_names(), has_cpp: index.has_cpp, ..Corpus::default() };
    let mut reader = Reader::new(&index, &mut corpus, own.endian, &str::to_owned);
    for symbol in &library.exports {
        stop.check()?;
        let Some(entry) = index.export(&units, symbol)? else { continue };
        let type_id = match entry.tag() {
            gimli::DW_TAG_subprogram => reader.add_function(&entry)?,
            _ => reader.type_of(&entry)?,
        };
        let declaration = entry.origin(|_| false)?;
        if is_private_member(index.is_in_class(&units, &declaration)?, &declaration) {
            reader.corpus.private_exports.insert(symbol.name.clone());
        }
        if !index.hides_functions {
            let foreign =
                index.foreign_declaration(&symbol.name).map(|at| units.entry(at)).transpose()?;
            let file = foreign.as_ref().unwrap_or(&declaration).file()?;
            if let Some(file) = file.filter(|path| is_header(path)) {
                reader.corpus.declaring_files.insert(symbol.name.clone(), file);
            }
        }
        let versions = reader.corpus.exports.entry(symbol.name.clone()).or_default();
        versions.insert(symbol.version.clone().unwrap_or_default(), type_id);
    }
    reader.finish(stop)?;
    Ok(corpus)
}

fn is_header(path: &str) -> bool {
    [".h", ".hh", ".hpp", ".hxx"].iter().any(|extension| path.ends_with(extension))
}
