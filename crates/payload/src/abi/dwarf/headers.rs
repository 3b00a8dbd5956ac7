//! Reads what a set of headers defines, from the debug info of an object that includes them.
//!
//! Debug info has no macros' values, and no functions that are only declared. The object therefore
//! also has a [`Probe`] for each: a line of code that turns the answer into a type or an
//! enumerator.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use debwright_base::stop::Stop;
use gimli::{EndianSlice, Endianity};
use object::{Object, ObjectSection};

use super::classes::is_private_member;
use super::entries::{Entry, Units};
use super::index::{Index, Wanted};
use super::reader::{Reader, enumerators, number_kind};
use super::sections::Sections;
use crate::abi::corpus::{MAX_DEPTH, Number, Shape};
use crate::abi::description::{Constant, ConstantKind, Headers};

const PROBE_PREFIX: &str = "debwright_probe_";

/// A question to the compiler about the headers.
#[derive(Clone)]
pub enum Probe {
    /// What is the value of this macro?
    Macro { name: String, header: String, definition: String },
    /// What is the type of this function or variable?
    Declaration(String),
    /// What is the length of this array parameter, counted from 1? Debug info has only a pointer.
    ArrayParameter { function: String, number: usize, length: String },
    /// Does this function use Microsoft's calling convention? GCC leaves that out of debug info.
    Convention(String),
    /// Uses a name from a class. Clang describes a nested enum or typedef only if it is used.
    NestedName(String),
}

/// A shared object that was compiled from headers and probes.
pub struct ProbeObject<'a> {
    pub path: &'a Path,
    /// The probes, at the index that was given to [`Probe::code`].
    pub probes: &'a [Probe],
    /// Returns the path in the packages for a path that the compiler has used, if the file is a
    /// shipped header.
    pub shipped_path: &'a dyn Fn(&str) -> Option<String>,
}

impl Probe {
    /// Returns the probe as one line of C or C++. It does not compile if there is no answer.
    pub fn code(&self, index: usize) -> String {
        match self {
            Self::Macro { name: value, .. } | Self::ArrayParameter { length: value, .. } => {
                format!("enum {{ {PROBE_PREFIX}{index} = (long long)({value}) }};")
            }
            Self::Declaration(name) | Self::NestedName(name) => {
                format!("typedef __typeof__({name}) {PROBE_PREFIX}{index};")
            }
            Self::Convention(name) => format!(
                "enum {{ {PROBE_PREFIX}{index} = __builtin_has_attribute({name}, __ms_abi__) }};"
            ),
        }
    }
}

/// Adds what the object's headers define to `headers`.
pub fn read_headers(
    object: &ProbeObject,
    headers: &mut Headers,
    max_bytes: u64,
    stop: &Stop,
) -> Result<()> {
    let sections = Sections::read(object.path, max_bytes)?;
    let dwarf = sections.dwarf.borrow(|section| EndianSlice::new(section, sections.endian));
    let units = Units::new(&dwarf, stop)?;
    let index = Index::new(&units, Wanted::Declarations, stop)?;
    let data = std::fs::read(object.path)?;
    let file = object::File::parse(&*data)?;

    let probe_named = |name: &str| {
        let number: usize = name.strip_prefix(PROBE_PREFIX)?.parse().ok()?;
        object.probes.get(number)
    };
    let rename_file = |path: &str| (object.shipped_path)(path).unwrap_or_else(|| path.to_owned());
    let mut reader = Reader::new(&index, &mut headers.corpus, sections.endian, &rename_file);
    let mut shipped_paths = HashMap::new();
    let mut constants = Vec::new();
    let mut declared = HashMap::new();
    let mut foreign_conventions = HashSet::new();

    for location in &index.declarations {
        stop.check()?;
        let entry = units.entry(*location)?;
        let header = shipped_paths
            .entry(entry.file()?.unwrap_or_default())
            .or_insert_with_key(|path| (object.shipped_path)(path));
        let is_anonymous_enum =
            entry.tag() == gimli::DW_TAG_enumeration_type && entry.name()?.is_empty();

        if let Some(header) = header {
            let is_private =
                is_private_member(index.is_in_class(&units, &entry)?, &*entry.origin(|_| false)?);
            let constant =
                |value, kind| Constant { value, header: header.clone(), kind, is_private };
            if is_anonymous_enum {
                for (name, value) in enumerators(&entry)? {
                    constants.push((
                        index.qualify(&entry, &name)?,
                        constant(value, ConstantKind::Enumerator),
                    ));
                }
            } else if [gimli::DW_TAG_variable, gimli::DW_TAG_member].contains(&entry.tag()) {
                if let Some(value) = integer_constant(&entry, &file, sections.endian)? {
                    constants
                        .push((index.full_name(&entry)?, constant(value, ConstantKind::Variable)));
                }
            } else if !entry.name()?.is_empty() {
                let id = reader.add_type(entry)?;
                reader.corpus.definitions.push(id);
            }
        } else if is_anonymous_enum {
            for (name, value) in enumerators(&entry)? {
                match probe_named(&name) {
                    Some(Probe::Macro { name, header, definition }) => {
                        let kind = ConstantKind::Macro(definition.clone());
                        let constant =
                            Constant { value, header: header.clone(), kind, is_private: false };
                        constants.push((name.clone(), constant));
                    }
                    Some(Probe::ArrayParameter { function, number, .. }) => {
                        headers
                            .array_parameters
                            .entry(function.clone())
                            .or_default()
                            .insert((*number, value));
                    }
                    Some(Probe::Convention(name)) if value != 0 => {
                        foreign_conventions.insert(name);
                    }
                    _ => {}
                }
            }
        } else if let Some(Probe::Declaration(name)) = probe_named(&entry.name()?) {
            declared.insert(name, reader.type_of(&entry)?);
        }
    }
    reader.finish(stop)?;

    let corpus = &mut headers.corpus;
    for (name, mut id) in declared {
        if foreign_conventions.contains(name) {
            // Other functions may share the type, so this function gets a copy.
            let mut copy = corpus.types[id].clone();
            if let Shape::Function(function) = &mut copy.shape {
                function.has_foreign_convention = true;
            }
            id = corpus.types.len();
            corpus.types.push(copy);
        }
        corpus.exports.entry(name.clone()).or_default().entry(String::new()).or_insert(id);
    }
    for (name, constant) in constants {
        headers.add_constant(name, constant);
    }
    Ok(())
}

/// Returns the value of a variable that is a constant integer.
fn integer_constant(
    variable: &Entry,
    file: &object::File,
    endian: gimli::RunTimeEndian,
) -> Result<Option<i128>> {
    let mut is_const = false;
    let mut underlying = variable.type_of()?;
    for _ in 0..MAX_DEPTH {
        match &underlying {
            Some(entry) if entry.has(gimli::DW_AT_type) && is_alias_or_enum(entry) => {
                is_const |= entry.tag() == gimli::DW_TAG_const_type;
                underlying = entry.type_of()?;
            }
            _ => break,
        }
    }
    let Some(number) = underlying.filter(|entry| entry.tag() == gimli::DW_TAG_base_type) else {
        return Ok(None);
    };
    let kind = number_kind(&number)?;
    let bytes = number.number(gimli::DW_AT_byte_size).unwrap_or(0);
    let is_integer = matches!(kind, Number::Signed | Number::Unsigned | Number::Boolean);
    if !is_const || !is_integer || !(1..=8).contains(&bytes) {
        return Ok(None);
    }

    // The compiler either states the value, or stores it at an address.
    let stored = || {
        let address = variable.address().ok()??;
        let section = file.sections().filter(|section| section.address() != 0);
        let mut data = section.filter_map(|section| section.data_range(address, bytes).ok()?);
        Some(i128::from({ endian }.read_uint(data.next()?)))
    };
    let Some(value) = variable.constant().or_else(stored) else { return Ok(None) };
    let unused_bits = 128 - 8 * bytes;
    Ok(Some(if kind == Number::Signed { value << unused_bits >> unused_bits } else { value }))
}

fn is_alias_or_enum(entry: &Entry) -> bool {
    [gimli::DW_TAG_typedef, gimli::DW_TAG_const_type, gimli::DW_TAG_enumeration_type]
        .contains(&entry.tag())
}
