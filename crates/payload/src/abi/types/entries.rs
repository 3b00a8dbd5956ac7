//! DWARF's entries, and the references between them.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Context, Result};
use gimli::{AttributeValue, DwAt, DwTag, Dwarf, Operation, UnitOffset, UnitRef, UnitType};

use super::corpus::MAX_DEPTH;

pub type Bytes<'a> = gimli::EndianSlice<'a, gimli::RunTimeEndian>;

/// Where an entry is: its unit's number, and its offset in that.
pub type Place = (usize, UnitOffset);

/// All that was compiled or linked into one file.
pub struct Units<'a> {
    all: Vec<(&'a Dwarf<Bytes<'a>>, gimli::Unit<Bytes<'a>>)>,
    /// Where each unit of `.debug_info` starts, and its number: in the file that `dwz` has made for
    /// what several share, and in the library's own.
    starts: [Vec<(usize, usize)>; 2],
    signatures: HashMap<u64, Place>,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub units: &'a Units<'a>,
    pub unit: usize,
    pub raw: gimli::DebuggingInformationEntry<Bytes<'a>>,
}

impl<'a> Units<'a> {
    pub fn new(dwarf: &'a Dwarf<Bytes<'a>>) -> Result<Self> {
        let (all, starts, signatures) = Default::default();
        let mut units = Self { all, starts, signatures };
        for (file, dwarf) in [dwarf.sup(), Some(dwarf)].into_iter().enumerate() {
            let Some(dwarf) = dwarf else { continue };
            for header in dwarf.units().chain(dwarf.type_units()) {
                let (header, number) = (header?, units.all.len());
                units.starts[file].extend(header.debug_info_offset().map(|at| (at.0, number)));
                if let UnitType::Type { type_signature, type_offset } = header.type_() {
                    units.signatures.insert(type_signature.0, (number, type_offset));
                }
                units.all.push((dwarf, dwarf.unit(header)?));
            }
        }
        Ok(units)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, number: usize) -> UnitRef<'_, Bytes<'a>> {
        let (dwarf, unit) = &self.all[number];
        unit.unit_ref(dwarf)
    }

    pub fn entry(&'a self, (unit, offset): Place) -> Result<Entry<'a>> {
        Ok(Entry { units: self, unit, raw: self.get(unit).entry(offset)? })
    }

    fn follow(&self, from: usize, reference: AttributeValue<Bytes>) -> Option<Place> {
        let is_own = self.starts[1].first().is_some_and(|(_, first)| from >= *first);
        let (starts, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((from, offset)),
            AttributeValue::DebugTypesRef(sign) => return self.signatures.get(&sign.0).copied(),
            AttributeValue::DebugInfoRef(at) => (&self.starts[usize::from(is_own)], at.0),
            AttributeValue::DebugInfoRefSup(at) => (&self.starts[0], at.0),
            _ => return None,
        };
        let (start, unit) = starts[..starts.partition_point(|it| it.0 <= offset)].last()?;
        Some((*unit, UnitOffset(offset - start)))
    }
}

impl<'a> Entry<'a> {
    pub fn place(&self) -> Place {
        (self.unit, self.raw.offset())
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.has_attr(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub fn text(&self, name: DwAt) -> Result<Option<Cow<'a, str>>> {
        let Some(value) = self.raw.attr_value(name) else { return Ok(None) };
        Ok(Some(self.units.get(self.unit).attr_string(value)?.to_string_lossy()))
    }

    /// The operation of an expression that has only one.
    pub fn operation(&self, name: DwAt) -> Option<Operation<Bytes<'a>>> {
        let expression = self.raw.attr(name)?.exprloc_value()?;
        let mut operations = expression.operations(self.units.get(self.unit).encoding());
        operations.next().ok()?.filter(|_| matches!(operations.next(), Ok(None)))
    }

    pub fn target(&self, name: DwAt) -> Result<Option<Self>> {
        let Some(reference) = self.raw.attr_value(name) else { return Ok(None) };
        let place = self.units.follow(self.unit, reference).context("a reference leads nowhere")?;
        self.units.entry(place).map(Some)
    }

    /// The nearest for which `is_wanted` holds, of this entry and those that it goes on from: a
    /// function's code refers to its definition, and that to its declaration. Or else the last.
    pub fn origin(&self, is_wanted: impl Fn(&Self) -> bool) -> Result<Cow<'_, Self>> {
        let mut entry = Cow::Borrowed(self);
        for _ in 0..MAX_DEPTH {
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let link = links.into_iter().find(|link| entry.has(*link) && !is_wanted(&entry));
            let Some(next) = link.map(|link| entry.target(link)).transpose()?.flatten() else {
                break;
            };
            entry = Cow::Owned(next);
        }
        Ok(entry)
    }

    /// `None` stands for `void`.
    pub fn type_of(&self) -> Result<Option<Self>> {
        self.origin(|it| it.has(gimli::DW_AT_type))?.target(gimli::DW_AT_type)
    }

    pub fn name(&self) -> Result<Cow<'a, str>> {
        let named = self.origin(|it| it.has(gimli::DW_AT_name))?;
        Ok(named.text(gimli::DW_AT_name)?.unwrap_or_default())
    }

    /// Of a function or a variable.
    pub fn symbol(&self) -> Result<Cow<'a, str>> {
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name];
        let named = self.origin(|it| names.iter().any(|name| it.has(*name)))?;
        named.text(names[0])?.or(named.text(names[1])?).map_or_else(|| self.name(), Ok)
    }

    /// The name of the source file, without its directory.
    pub fn file(&self) -> Result<String> {
        let entry = self.origin(|it| it.has(gimli::DW_AT_decl_file))?;
        let unit = self.units.get(entry.unit);
        let number =
            entry.raw.attr_value_raw(gimli::DW_AT_decl_file).and_then(|it| it.udata_value());
        let file = number.zip(unit.line_program.as_ref()).and_then(|(n, it)| it.header().file(n));
        let Some(file) = file else { return Ok(String::new()) };
        let path = unit.attr_string(file.path_name())?.to_string_lossy();
        Ok(path.rsplit('/').next().unwrap_or_default().to_owned())
    }

    pub fn children(&self) -> Result<Vec<Self>> {
        let mut tree = self.units.all[self.unit].1.entries_tree(Some(self.raw.offset()))?;
        let (mut children, mut all) = (tree.root()?.children(), Vec::new());
        while let Some(child) = children.next()? {
            all.push(Self { raw: child.entry().clone(), ..*self });
        }
        Ok(all)
    }
}

pub fn is_record(tag: DwTag) -> bool {
    [gimli::DW_TAG_structure_type, gimli::DW_TAG_class_type, gimli::DW_TAG_union_type]
        .contains(&tag)
}
