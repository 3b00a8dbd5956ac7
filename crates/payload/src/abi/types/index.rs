//! One pass over the debug info, for what no reference leads to: the entry of each export, the
//! namespace of each type, and the definition of a type that another unit only declares.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use debwright_base::stop::Stop;
use gimli::{EntriesTreeNode, Operation, UnitOffset};
use object::elf;

use super::corpus::MAX_DEPTH;
use super::entries::{Bytes, Entry, Place, Units, is_record};
use crate::elf::{Elf, Symbol};

/// A place in [`Index::names`].
type Name = usize;

#[derive(Default)]
pub struct Index<'a> {
    /// Of namespaces and types, each with those around it. The first is empty.
    names: Vec<String>,
    numbers: HashMap<(Name, Cow<'a, str>), Name>,
    /// For each unit: from which offset on its entries lie in which namespace or class.
    scopes: Vec<Vec<(UnitOffset, Name)>>,
    /// `None` if several types have the name, as they may in C.
    definitions: HashMap<Name, Option<Definition>>,
    /// With -g1, every function seems to take nothing and to return nothing.
    units_with_types: HashSet<usize>,
    /// For the address of each export, the functions or variables that are there.
    at_address: HashMap<u64, Vec<(Cow<'a, str>, Place)>>,
    /// For each export's name, a definition that tells no address: a variable of each thread, or a
    /// function that the compiler has merged with its twin.
    without_address: HashMap<&'a str, Option<Place>>,
    is_arm: bool,
}

#[derive(Clone, Copy)]
struct Definition {
    place: Place,
    line_and_size: [Option<u64>; 2],
}

impl<'a> Index<'a> {
    pub fn new(units: &'a Units<'a>, library: &'a Elf, stop: &Stop) -> Result<Self> {
        let mut index = Self {
            names: vec![String::new()],
            scopes: vec![Vec::new(); units.count()],
            is_arm: library.architecture.is_some_and(|it| it.triplet.starts_with("arm-")),
            ..Self::default()
        };
        for symbol in &library.exports {
            index.at_address.insert(index.address_of(symbol), Vec::new());
            index.without_address.insert(&symbol.name, None);
        }
        for number in 0..units.count() {
            stop.check()?;
            let mut tree = units.get(number).unit.entries_tree(None)?;
            let root = tree.root()?;
            let language =
                root.entry().attr(gimli::DW_AT_language).and_then(|it| it.raw_value().u16_value());
            if language != Some(gimli::DW_LANG_Mips_Assembler.0) {
                let mut entry = Entry { units, unit: number, raw: root.entry().clone() };
                index.add_children(root, &mut entry, 0, 0)?;
            }
        }
        Ok(index)
    }

    /// The entry of an export, if its source file was compiled with the debug info for types.
    pub fn export(&self, units: &'a Units<'a>, symbol: &Symbol) -> Result<Option<Entry<'a>>> {
        // An address finds aliases and older versions too. These two kinds have something else there.
        let has_address = ![elf::STT_TLS, elf::STT_GNU_IFUNC].contains(&symbol.kind);
        let there = self.at_address.get(&self.address_of(symbol)).filter(|_| has_address);
        let there = there.map_or(&[][..], Vec::as_slice);
        let named = there.iter().find(|(name, _)| *name == symbol.name).map(|it| it.1);
        let place = named.or(self.without_address[&*symbol.name]).or(there.first().map(|it| it.1));
        let Some(entry) = place.map(|place| units.entry(place)).transpose()? else {
            return Ok(None);
        };
        let declared_in = entry.origin(|_| false)?.unit;
        let has_types =
            [entry.unit, declared_in].iter().any(|it| self.units_with_types.contains(it));
        Ok(has_types.then_some(entry))
    }

    /// With its namespaces. Empty if it has none.
    pub fn full_name(&self, entry: &Entry<'a>) -> Result<String> {
        let (scope, own) = self.scope_and_name(entry)?;
        Ok(if own.is_empty() { String::new() } else { self.join(scope, &own) })
    }

    pub fn definition(&self, declared: &Entry<'a>) -> Result<Option<Place>> {
        let name = self.numbers.get(&self.scope_and_name(declared)?);
        Ok(name.and_then(|name| *self.definitions.get(name)?).map(|it| it.place))
    }

    /// On ARM, the lowest bit of a function's address picks the set of instructions.
    fn address_of(&self, symbol: &Symbol) -> u64 {
        symbol.address & !u64::from(self.is_arm && symbol.kind == elf::STT_FUNC)
    }

    fn join(&self, scope: Name, own: &str) -> String {
        if scope == 0 { own.to_owned() } else { format!("{}::{own}", self.names[scope]) }
    }

    fn scope_and_name(&self, entry: &Entry<'a>) -> Result<(Name, Cow<'a, str>)> {
        let (unit, offset) = entry.origin(|_| false)?.place();
        let scopes = &self.scopes[unit];
        let around = scopes[..scopes.partition_point(|(from, _)| *from <= offset)].last();
        Ok((around.map_or(0, |(_, scope)| *scope), entry.name()?))
    }

    /// `entry` is each child in turn, so that its room is reused for millions of them.
    fn add_children(
        &mut self,
        parent: EntriesTreeNode<'_, '_, Bytes<'a>>,
        entry: &mut Entry<'a>,
        scope: Name,
        depth: usize,
    ) -> Result<()> {
        ensure!(depth < 4 * MAX_DEPTH, "its types are nested too deep");
        let (mut children, mut has_types) = (parent.children(), false);
        while let Some(child) = children.next()? {
            let (raw, scopes) = (child.entry(), &mut self.scopes[entry.unit]);
            if scopes.last().map_or(0, |(_, last)| *last) != scope {
                scopes.push((raw.offset(), scope));
            }
            has_types |= raw.has_attr(gimli::DW_AT_type) || raw.has_attr(gimli::DW_AT_prototyped);
            let tag = raw.tag();
            if [gimli::DW_TAG_namespace, gimli::DW_TAG_enumeration_type].contains(&tag)
                || is_record(tag)
            {
                entry.raw.clone_from(raw);
                let inner = self.add_scope(entry)?.unwrap_or(scope);
                if tag != gimli::DW_TAG_enumeration_type {
                    self.add_children(child, entry, inner, depth + 1)?;
                }
            } else if [gimli::DW_TAG_subprogram, gimli::DW_TAG_variable].contains(&tag)
                && !raw.has_attr(gimli::DW_AT_declaration)
            {
                entry.raw.clone_from(raw);
                self.add_export(entry)?;
            }
        }
        self.units_with_types.extend(has_types.then_some(entry.unit));
        Ok(())
    }

    /// `None` if it has no name.
    fn add_scope(&mut self, entry: &Entry<'a>) -> Result<Option<Name>> {
        // Beside a unit of types there may be only a nameless stand-in.
        let real = entry.target(gimli::DW_AT_signature)?;
        let (scope, mut own) = self.scope_and_name(entry)?;
        if let Some(real) = &real {
            own = real.name()?;
        }
        if own.is_empty() {
            return Ok(None);
        }
        let key = (scope, own);
        let name = self.numbers.get(&key).copied().unwrap_or_else(|| {
            self.names.push(self.join(scope, &key.1));
            self.numbers.insert(key, self.names.len() - 1);
            self.names.len() - 1
        });
        if entry.has(gimli::DW_AT_byte_size) && !entry.has(gimli::DW_AT_declaration) {
            let line_and_size =
                [gimli::DW_AT_decl_line, gimli::DW_AT_byte_size].map(|it| entry.number(it));
            let first = Definition { place: entry.place(), line_and_size };
            let known = self.definitions.entry(name).or_insert(Some(first));
            known.take_if(|known| known.line_and_size != line_and_size);
        }
        Ok(Some(name))
    }

    fn add_export(&mut self, entry: &Entry<'a>) -> Result<()> {
        let (unit, mut addresses) = (entry.units.get(entry.unit), Vec::new());
        // A function's rarely used code may lie apart, and either piece can come first.
        for range in unit.die_ranges(&entry.raw)? {
            addresses.push(range?.begin);
        }
        match entry.operation(gimli::DW_AT_location) {
            Some(Operation::Address { address }) => addresses.push(address),
            Some(Operation::AddressIndex { index }) => addresses.push(unit.address(index)?),
            _ => {}
        }
        for address in &addresses {
            if let Some(there) = self.at_address.get_mut(address) {
                there.push((entry.symbol()?, entry.place()));
            }
        }
        // What is inlined has its code in another entry.
        if addresses.is_empty()
            && !entry.has(gimli::DW_AT_inline)
            && let Some(known) = self.without_address.get_mut(&*entry.symbol()?)
            && entry.origin(|it| it.has(gimli::DW_AT_external))?.has(gimli::DW_AT_external)
        {
            *known = Some(entry.place());
        }
        Ok(())
    }
}
