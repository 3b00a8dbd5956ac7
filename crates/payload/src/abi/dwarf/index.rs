//! An index of the debug info, built in one pass.
//!
//! The index finds what DWARF references do not lead to: the entry of each export, the namespace of
//! each type, and the definition of a type that another unit only declares.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, ensure};
use debwright_base::stop::Stop;
use gimli::{EntriesTreeNode, UnitOffset};
use object::elf;

use super::entries::{Bytes, Entry, Location, Units, is_record};
use crate::abi::corpus::{MAX_DEPTH, without_arguments};
use crate::abi::exports::is_in_standard_library;
use crate::elf::{Elf, Symbol};

/// An index into [`Index::names`].
type NameId = usize;

/// The empty name, which is the scope of entries outside any namespace or class.
const GLOBAL_SCOPE: NameId = 0;

const C_LANGUAGES: [gimli::DwLang; 5] = [
    gimli::DW_LANG_C,
    gimli::DW_LANG_C89,
    gimli::DW_LANG_C99,
    gimli::DW_LANG_C11,
    gimli::DW_LANG_C17,
];

/// What the index looks for, in addition to the types' names and definitions.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    /// The entries of this library's exports.
    Exports(&'a Elf),
    /// [`Index::declarations`].
    Declarations,
}

#[derive(Default)]
pub(super) struct Index<'a> {
    /// The qualified names of namespaces and types. The first name is empty.
    names: Vec<String>,
    /// The id of each name, keyed by its scope and its unqualified name.
    name_ids: HashMap<(NameId, Cow<'a, str>), NameId>,
    /// For each unit, the offsets at which the enclosing namespace or class changes.
    scopes: Vec<Vec<(UnitOffset, NameId)>>,
    /// The definition of each type. The value is `None` if several types share the name, which C
    /// allows.
    definitions: HashMap<NameId, Option<Definition>>,
    /// The units that describe types. After -g1, every function appears to have no parameters and
    /// no result.
    units_with_types: HashSet<usize>,
    /// The functions or variables at the address of each export.
    at_address: HashMap<u64, Vec<(Cow<'a, str>, Location)>>,
    /// For each export's name, a definition without an address: a thread-local variable, or a
    /// function that the compiler has merged with an identical function.
    without_address: HashMap<&'a str, Option<Location>>,
    /// A declaration of each export that another unit defines, if a unit has one.
    foreign_declarations: HashMap<&'a str, Location>,
    /// Whether the library has a function that is neither static nor exported.
    pub hides_functions: bool,
    /// The exports that are indirect functions. Their address is that of a resolver, so they are
    /// looked up by name, even among declarations.
    indirect_functions: HashSet<&'a str>,
    /// The structures, enums, typedefs and variables that are not local to a function. A class's
    /// typedef is left out, unless it is the only name of its type.
    pub declarations: Vec<Location>,
    /// Whether any unit is in a language other than C and assembly.
    pub has_cpp: bool,
    wants_declarations: bool,
    is_arm: bool,
}

#[derive(Clone, Copy)]
struct Definition {
    location: Location,
    line: Option<u64>,
    size: Option<u64>,
}

impl<'a> Index<'a> {
    pub(super) fn new(units: &'a Units<'a>, wanted: Wanted<'a>, stop: &Stop) -> Result<Self> {
        let mut index = Self {
            names: vec![String::new()],
            scopes: vec![Vec::new(); units.count()],
            ..Self::default()
        };
        match wanted {
            Wanted::Exports(library) => index.look_for_exports(library),
            Wanted::Declarations => index.wants_declarations = true,
        }

        for number in 0..units.count() {
            let mut tree = units.get(number).unit.entries_tree(None)?;
            let root = tree.root()?;
            let language = root
                .entry()
                .attr(gimli::DW_AT_language)
                .and_then(|attribute| attribute.raw_value().u16_value());
            if language != Some(gimli::DW_LANG_Mips_Assembler.0) {
                index.has_cpp |=
                    language.is_some_and(|code| !C_LANGUAGES.contains(&gimli::DwLang(code)));
                let mut entry = Entry { units, unit: number, raw: root.entry().clone() };
                index.add_children(root, &mut entry, GLOBAL_SCOPE, 0, stop)?;
            }
        }
        Ok(index)
    }

    fn look_for_exports(&mut self, library: &'a Elf) {
        self.is_arm = library
            .architecture
            .is_some_and(|architecture| architecture.triplet.starts_with("arm-"));
        for symbol in &library.exports {
            self.at_address.insert(self.address_of(symbol), Vec::new());
            self.without_address.insert(&symbol.name, None);
            if symbol.kind == elf::STT_GNU_IFUNC {
                self.indirect_functions.insert(&symbol.name);
            }
        }
    }

    /// Returns the names of the classes outside the standard library, without template arguments.
    pub(super) fn class_names(&self) -> BTreeSet<String> {
        let names = self.names.iter().filter(|name| !is_in_standard_library(name));
        names.map(|name| without_arguments(name)).collect()
    }

    /// Returns the entry of an export, if its source file was compiled with debug info for types.
    pub(super) fn export(
        &self,
        units: &'a Units<'a>,
        symbol: &Symbol,
    ) -> Result<Option<Entry<'a>>> {
        // Looking up the address also finds aliases and older versions. The address of a
        // thread-local variable or an indirect function means something else.
        let has_address = ![elf::STT_TLS, elf::STT_GNU_IFUNC].contains(&symbol.kind);
        let candidates = match self.at_address.get(&self.address_of(symbol)) {
            Some(candidates) if has_address => candidates.as_slice(),
            _ => &[],
        };
        let same_name = candidates.iter().find(|(name, _)| *name == symbol.name);
        let location = same_name
            .map(|(_, location)| *location)
            .or(self.without_address[&*symbol.name])
            .or(candidates.first().map(|(_, location)| *location));
        let Some(location) = location else { return Ok(None) };

        let entry = units.entry(location)?;
        let declared_in = entry.origin(|_| false)?.unit;
        let has_types =
            [entry.unit, declared_in].iter().any(|unit| self.units_with_types.contains(unit));
        Ok(has_types.then_some(entry))
    }

    /// Returns the entry's name, qualified with its namespaces. The result is empty for an unnamed
    /// entry.
    pub(super) fn full_name(&self, entry: &Entry<'a>) -> Result<String> {
        let (scope, local_name) = self.scope_and_name(entry)?;
        Ok(if local_name.is_empty() { String::new() } else { self.join(scope, &local_name) })
    }

    /// Returns a declaration of an export from a unit that only uses it.
    pub(super) fn foreign_declaration(&self, symbol: &str) -> Option<Location> {
        self.foreign_declarations.get(symbol).copied()
    }

    /// Whether the entry is declared in a `class`, as opposed to a `struct` or a namespace.
    pub(super) fn is_in_class(&self, units: &'a Units<'a>, entry: &Entry<'a>) -> Result<bool> {
        let scope = self.definitions.get(&self.scope_and_name(entry)?.0).copied().flatten();
        let tag =
            scope.map(|scope| units.entry(scope.location).map(|class| class.tag())).transpose()?;
        Ok(tag == Some(gimli::DW_TAG_class_type))
    }

    /// Qualifies a name that is declared in the same scope as the entry.
    pub(super) fn qualify(&self, entry: &Entry<'a>, local_name: &str) -> Result<String> {
        Ok(self.join(self.scope_and_name(entry)?.0, local_name))
    }

    /// Returns the location of the only definition of a declared type.
    pub(super) fn definition(&self, declared: &Entry<'a>) -> Result<Option<Location>> {
        let name = self.name_ids.get(&self.scope_and_name(declared)?);
        Ok(name.and_then(|name| *self.definitions.get(name)?).map(|definition| definition.location))
    }

    /// Returns the symbol's address. On ARM, the lowest bit of a function's address selects the
    /// instruction set, so that bit is cleared.
    fn address_of(&self, symbol: &Symbol) -> u64 {
        symbol.address & !u64::from(self.is_arm && symbol.kind == elf::STT_FUNC)
    }

    fn join(&self, scope: NameId, local_name: &str) -> String {
        if scope == GLOBAL_SCOPE {
            local_name.to_owned()
        } else {
            format!("{}::{local_name}", self.names[scope])
        }
    }

    fn scope_and_name(&self, entry: &Entry<'a>) -> Result<(NameId, Cow<'a, str>)> {
        let (unit, offset) = entry.origin(|_| false)?.location();
        let scopes = &self.scopes[unit];
        let enclosing = scopes[..scopes.partition_point(|(from, _)| *from <= offset)].last();
        Ok((enclosing.map_or(GLOBAL_SCOPE, |(_, scope)| *scope), entry.name()?))
    }

    /// Indexes the children of `parent` recursively. `entry` is a scratch value that is overwritten
    /// with each child, so that millions of entries share one allocation.
    fn add_children(
        &mut self,
        parent: EntriesTreeNode<'_, '_, Bytes<'a>>,
        entry: &mut Entry<'a>,
        scope: NameId,
        depth: usize,
        stop: &Stop,
    ) -> Result<()> {
        ensure!(depth < 4 * MAX_DEPTH, "the types are nested too deeply");
        let is_class = is_record(parent.entry().tag());
        let mut children = parent.children();
        let mut has_types = false;
        while let Some(child) = children.next()? {
            stop.check()?;
            let raw = child.entry();
            let scopes = &mut self.scopes[entry.unit];
            if scopes.last().map_or(GLOBAL_SCOPE, |(_, last)| *last) != scope {
                scopes.push((raw.offset(), scope));
            }
            has_types |= raw.has_attr(gimli::DW_AT_type) || raw.has_attr(gimli::DW_AT_prototyped);

            let tag = raw.tag();
            let is_declaration = raw.has_attr(gimli::DW_AT_declaration);
            let is_listed = match tag {
                gimli::DW_TAG_typedef if is_class && self.wants_declarations => {
                    entry.raw.clone_from(raw);
                    names_unnamed_type(entry)?
                }
                gimli::DW_TAG_typedef => true,
                gimli::DW_TAG_variable => true,
                // Before DWARF 5, a static data member has the tag of a member.
                gimli::DW_TAG_member => is_declaration,
                _ => !is_declaration && (is_record(tag) || tag == gimli::DW_TAG_enumeration_type),
            };
            if self.wants_declarations && is_listed {
                self.declarations.push((entry.unit, raw.offset()));
            }

            if [gimli::DW_TAG_namespace, gimli::DW_TAG_enumeration_type].contains(&tag)
                || is_record(tag)
            {
                entry.raw.clone_from(raw);
                let inner = self.add_scope(entry)?.unwrap_or(scope);
                if tag != gimli::DW_TAG_enumeration_type {
                    self.add_children(child, entry, inner, depth + 1, stop)?;
                }
            } else if [gimli::DW_TAG_subprogram, gimli::DW_TAG_variable].contains(&tag)
                && (!is_declaration || !is_class || !self.indirect_functions.is_empty())
            {
                entry.raw.clone_from(raw);
                if !self.indirect_functions.is_empty() {
                    self.add_indirect_function(entry)?;
                }
                if !is_declaration {
                    self.add_export(entry)?;
                } else if scope == GLOBAL_SCOPE {
                    self.add_declaration(entry)?;
                }
            }
        }
        if has_types {
            self.units_with_types.insert(entry.unit);
        }
        Ok(())
    }

    /// Registers a namespace or a type, and returns the id of its name. Returns `None` for an
    /// unnamed entry.
    fn add_scope(&mut self, entry: &Entry<'a>) -> Result<Option<NameId>> {
        // If the type is defined in a type unit, this entry may be only an unnamed placeholder.
        let definition = entry.target(gimli::DW_AT_signature)?;
        let (scope, mut local_name) = self.scope_and_name(entry)?;
        if let Some(definition) = &definition {
            local_name = definition.name()?;
        }
        if local_name.is_empty() {
            return Ok(None);
        }

        let key = (scope, local_name);
        let name = self.name_ids.get(&key).copied().unwrap_or_else(|| {
            self.names.push(self.join(scope, &key.1));
            self.name_ids.insert(key, self.names.len() - 1);
            self.names.len() - 1
        });

        if entry.has(gimli::DW_AT_byte_size) && !entry.has(gimli::DW_AT_declaration) {
            let line = entry.number(gimli::DW_AT_decl_line);
            let size = entry.number(gimli::DW_AT_byte_size);
            let definition = Definition { location: entry.location(), line, size };
            let known = self.definitions.entry(name).or_insert(Some(definition));
            if known.is_some_and(|known| known.line != line || known.size != size) {
                *known = None;
            }
        }
        Ok(Some(name))
    }

    /// Records a declaration or a variant of an indirect function. Clang appends the processor to
    /// the symbol of each variant, as in `sum.avx2`.
    fn add_indirect_function(&mut self, entry: &Entry<'a>) -> Result<()> {
        let symbol = entry.symbol()?;
        let (name, variant) = symbol.split_once('.').unwrap_or((&symbol, ""));
        if variant != "resolver"
            && self.indirect_functions.contains(name)
            && let Some(known) = self.without_address.get_mut(name)
        {
            known.get_or_insert(entry.location());
        }
        Ok(())
    }

    fn add_declaration(&mut self, entry: &Entry<'a>) -> Result<()> {
        if let Some((name, _)) = self.without_address.get_key_value(&*entry.symbol()?) {
            self.foreign_declarations.entry(name).or_insert(entry.location());
        }
        Ok(())
    }

    /// Records a function or a variable that may be an export.
    fn add_export(&mut self, entry: &Entry<'a>) -> Result<()> {
        let unit = entry.units.get(entry.unit);
        let mut addresses = Vec::new();
        // A function's rarely used code may be in a separate range, and either range can come
        // first.
        for range in unit.die_ranges(&entry.raw)? {
            addresses.push(range?.begin);
        }
        addresses.extend(entry.address()?);

        for address in &addresses {
            if let Some(candidates) = self.at_address.get_mut(address) {
                candidates.push((entry.symbol()?, entry.location()));
            }
        }
        // An entry with an abstract origin may be a specialised copy, which has no symbol.
        if !self.hides_functions
            && entry.tag() == gimli::DW_TAG_subprogram
            && !entry.has(gimli::DW_AT_abstract_origin)
            && !addresses.is_empty()
            && addresses.iter().all(|address| !self.at_address.contains_key(address))
        {
            self.hides_functions = entry.is_external()?;
        }
        // An inlined function has its code in another entry.
        if addresses.is_empty()
            && !entry.has(gimli::DW_AT_inline)
            && let Some(known) = self.without_address.get_mut(&*entry.symbol()?)
            && entry.is_external()?
        {
            *known = Some(entry.location());
        }
        Ok(())
    }
}

/// Whether a typedef stands for a structure or an enum that has no name of its own.
fn names_unnamed_type(typedef: &Entry) -> Result<bool> {
    let Some(target) = typedef.type_of()? else { return Ok(false) };
    let has_members = is_record(target.tag()) || target.tag() == gimli::DW_TAG_enumeration_type;
    Ok(has_members && target.name()?.is_empty())
}
