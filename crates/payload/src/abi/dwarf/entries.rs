//! Reads DWARF entries, and follows the references between them.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result};
use debwright_base::stop::Stop;
use gimli::{AttributeValue, DwAt, DwTag, Dwarf, Operation, UnitOffset, UnitRef, UnitType};

use crate::abi::corpus::MAX_DEPTH;

pub(super) type Bytes<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;

/// The location of an entry: the number of its unit, and its offset in that unit.
pub(super) type Location = (usize, UnitOffset);

/// All compilation units and type units of one library.
#[derive(Default)]
pub(super) struct Units<'a> {
    all: Vec<(&'a Dwarf<Bytes<'a>>, gimli::Unit<Bytes<'a>>)>,
    /// The units of `.debug_info` in the supplementary file, which `dwz` creates for debug info
    /// that several files share.
    shared_starts: Vec<UnitStart>,
    /// The units of `.debug_info` in the library's own file.
    own_starts: Vec<UnitStart>,
    /// The location of the type that each type unit defines, keyed by signature.
    signatures: HashMap<u64, Location>,
}

/// The offset in `.debug_info` at which a unit starts.
struct UnitStart {
    offset: usize,
    unit: usize,
}

/// A debugging information entry, with the context that is needed to follow its references.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub units: &'a Units<'a>,
    pub unit: usize,
    pub raw: gimli::DebuggingInformationEntry<Bytes<'a>>,
}

impl<'a> Units<'a> {
    pub(super) fn new(dwarf: &'a Dwarf<Bytes<'a>>, stop: &Stop) -> Result<Self> {
        let mut units = Self::default();
        if let Some(shared) = dwarf.sup() {
            units.shared_starts = units.add_file(shared, stop)?;
        }
        units.own_starts = units.add_file(dwarf, stop)?;
        Ok(units)
    }

    /// Adds the units of one file, and returns the start of each unit in `.debug_info`.
    fn add_file(&mut self, dwarf: &'a Dwarf<Bytes<'a>>, stop: &Stop) -> Result<Vec<UnitStart>> {
        let mut starts = Vec::new();
        for header in dwarf.units().chain(dwarf.type_units()) {
            stop.check()?;
            let header = header?;
            let unit = self.all.len();
            if let Some(offset) = header.debug_info_offset() {
                starts.push(UnitStart { offset: offset.0, unit });
            }
            if let UnitType::Type { type_signature, type_offset } = header.type_() {
                self.signatures.insert(type_signature.0, (unit, type_offset));
            }
            self.all.push((dwarf, dwarf.unit(header)?));
        }
        Ok(starts)
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn get(&self, number: usize) -> UnitRef<'_, Bytes<'a>> {
        let (dwarf, unit) = &self.all[number];
        unit.unit_ref(dwarf)
    }

    pub(super) fn entry(&'a self, (unit, offset): Location) -> Result<Entry<'a>> {
        Ok(Entry { units: self, unit, raw: self.get(unit).entry(offset)? })
    }

    /// Returns the location that a reference in the unit `from` points to.
    fn follow(&self, from: usize, reference: AttributeValue<Bytes>) -> Option<Location> {
        let is_own = self.own_starts.first().is_some_and(|first| from >= first.unit);
        let same_file_starts = if is_own { &self.own_starts } else { &self.shared_starts };
        let (starts, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((from, offset)),
            AttributeValue::DebugTypesRef(signature) => {
                return self.signatures.get(&signature.0).copied();
            }
            AttributeValue::DebugInfoRef(offset) => (same_file_starts, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => (&self.shared_starts, offset.0),
            _ => return None,
        };
        let start = starts[..starts.partition_point(|start| start.offset <= offset)].last()?;
        Some((start.unit, UnitOffset(offset - start.offset)))
    }
}

impl<'a> Entry<'a> {
    pub(super) fn location(&self) -> Location {
        (self.unit, self.raw.offset())
    }

    pub(super) fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub(super) fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    /// Returns the value of an attribute that is an unsigned number.
    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    /// Returns the value of an attribute that is one of DWARF's codes, such as an encoding.
    pub(super) fn code(&self, name: DwAt) -> Option<u64> {
        self.raw.attr_value_raw(name)?.udata_value()
    }

    /// Returns the value of an enumerator or a constant.
    pub(super) fn constant(&self) -> Option<i128> {
        match self.raw.attr_value_raw(gimli::DW_AT_const_value)? {
            AttributeValue::Sdata(signed) => Some(signed.into()),
            other => other.udata_value().map(i128::from),
        }
    }

    /// Returns the address of a variable.
    pub(super) fn address(&self) -> Result<Option<u64>> {
        Ok(match self.operation(gimli::DW_AT_location) {
            Some(Operation::Address { address }) => Some(address),
            Some(Operation::AddressIndex { index }) => {
                Some(self.units.get(self.unit).address(index)?)
            }
            _ => None,
        })
    }

    /// Returns the DWARF version of the entry's unit.
    pub(super) fn version(&self) -> u16 {
        self.units.get(self.unit).header.version()
    }

    /// Returns the value of an attribute that is a string.
    pub(super) fn text(&self, name: DwAt) -> Result<Option<Cow<'a, str>>> {
        let Some(value) = self.raw.attr_value(name) else { return Ok(None) };
        Ok(Some(self.units.get(self.unit).attr_string(value)?.to_string_lossy()))
    }

    /// Returns the operation of an attribute that is an expression with exactly one operation.
    pub(super) fn operation(&self, name: DwAt) -> Option<Operation<Bytes<'a>>> {
        let expression = self.raw.attr(name)?.exprloc_value()?;
        let mut operations = expression.operations(self.units.get(self.unit).encoding());
        let first = operations.next().ok()??;
        let is_last = matches!(operations.next(), Ok(None));
        is_last.then_some(first)
    }

    /// Returns the entry that an attribute refers to.
    pub(super) fn target(&self, name: DwAt) -> Result<Option<Self>> {
        let Some(reference) = self.raw.attr_value(name) else { return Ok(None) };
        let location =
            self.units.follow(self.unit, reference).context("a reference has no target")?;
        self.units.entry(location).map(Some)
    }

    /// Follows the chain from this entry to its origins: a function's code refers to its
    /// definition, which refers to its declaration. Returns the first entry that satisfies
    /// `predicate`, or else the last entry in the chain.
    pub(super) fn origin(&self, predicate: impl Fn(&Self) -> bool) -> Result<Cow<'_, Self>> {
        let mut entry = Cow::Borrowed(self);
        for _ in 0..MAX_DEPTH {
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let Some(link) = links.into_iter().find(|link| entry.has(*link)) else { break };
            if predicate(&entry) {
                break;
            }
            let Some(next) = entry.target(link)? else { break };
            entry = Cow::Owned(next);
        }
        Ok(entry)
    }

    /// Whether a function or a variable is visible outside its unit.
    pub(super) fn is_external(&self) -> Result<bool> {
        Ok(self.origin(|origin| origin.has(gimli::DW_AT_external))?.has(gimli::DW_AT_external))
    }

    /// Returns the entry's type, or `None` for `void`.
    pub(super) fn type_of(&self) -> Result<Option<Self>> {
        self.origin(|entry| entry.has(gimli::DW_AT_type))?.target(gimli::DW_AT_type)
    }

    /// Returns the unqualified name, which is empty for an unnamed entry.
    pub(super) fn name(&self) -> Result<Cow<'a, str>> {
        let named = self.origin(|entry| entry.has(gimli::DW_AT_name))?;
        Ok(named.text(gimli::DW_AT_name)?.unwrap_or_default())
    }

    /// Returns the symbol name of a function or a variable.
    pub(super) fn symbol(&self) -> Result<Cow<'a, str>> {
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
        let named = self.origin(|entry| names.iter().any(|name| entry.has(*name)))?;
        match named.text(names[0])?.or(named.text(names[1])?) {
            Some(linkage_name) => Ok(linkage_name),
            None => self.name(),
        }
    }

    /// Returns the path of the declaring source file, as the compiler has spelt it.
    pub(super) fn file(&self) -> Result<Option<String>> {
        let entry = self.origin(|entry| entry.has(gimli::DW_AT_decl_file))?;
        let unit = self.units.get(entry.unit);
        let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
            return Ok(None);
        };
        let Some(file) = entry.code(gimli::DW_AT_decl_file).and_then(|number| header.file(number))
        else {
            return Ok(None);
        };

        let name = unit.attr_string(file.path_name())?.to_string_lossy();
        // Directory 0 is the compiler's working directory.
        Ok(Some(match file.directory(header) {
            Some(directory) if file.directory_index() != 0 && !name.starts_with('/') => {
                format!("{}/{name}", unit.attr_string(directory)?.to_string_lossy())
            }
            _ => name.into_owned(),
        }))
    }

    pub(super) fn children(&self) -> Result<Vec<Self>> {
        let (_, unit) = &self.units.all[self.unit];
        let mut tree = unit.entries_tree(Some(self.raw.offset()))?;
        let mut nodes = tree.root()?.children();
        let mut children = Vec::new();
        while let Some(node) = nodes.next()? {
            children.push(Self { raw: node.entry().clone(), ..*self });
        }
        Ok(children)
    }
}

/// Returns whether the tag denotes a structure, a class or a union.
pub(super) fn is_record(tag: DwTag) -> bool {
    [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type, gimli::DW_TAG_union_type]
        .contains(&tag)
}
