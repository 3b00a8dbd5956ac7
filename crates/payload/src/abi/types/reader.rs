//! From a library's debug info to its [`Corpus`]. Only the types that an export leads to are read.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use debwright_base::stop::Stop;
use gimli::{AttributeValue, Endianity, Operation};

use super::corpus::{Corpus, Id, MAX_DEPTH, Member, Record, Shape, Type};
use super::entries::{Entry, Place, Units, is_record};
use super::index::Index;
use super::sections::Sections;
use crate::elf::Elf;

const VOID: Id = 0;
/// The `...` of a function that takes any number of arguments.
const MORE: Id = 1;

struct Reader<'a> {
    index: Index<'a>,
    endian: gimli::RunTimeEndian,
    corpus: Corpus,
    ids: HashMap<Place, Id>,
    /// By name, file and size: each unit has its own copy of what its headers define.
    defined: HashMap<(String, String, u64), Id>,
    /// The types that have a number and no shape yet. Recursion would go as deep as they are many.
    todo: Vec<(Id, Entry<'a>)>,
    /// How many elements each array has.
    lengths: HashMap<Id, u64>,
}

pub fn read(
    own: &Sections,
    shared: Option<&Sections>,
    library: &Elf,
    stop: &Stop,
) -> Result<Corpus> {
    let shared = shared.map(|it| &it.dwarf);
    let dwarf = own.dwarf.borrow_with_sup(shared, |it| gimli::EndianSlice::new(it, own.endian));
    let units = Units::new(&dwarf)?;
    let (index, endian) = (Index::new(&units, library, stop)?, own.endian);
    let (corpus, ids, defined, todo, lengths) = Default::default();
    let mut reader = Reader { index, endian, corpus, ids, defined, todo, lengths };
    for name in ["void", "..."] {
        reader.add(Type { name: name.into(), ..Type::default() });
    }
    for symbol in &library.exports {
        let Some(entry) = reader.index.export(&units, symbol)? else { continue };
        let of = match entry.tag() {
            gimli::DW_TAG_subprogram => reader.add_function(&entry)?,
            _ => reader.type_of(&entry)?,
        };
        let version = symbol.version.clone().unwrap_or_default();
        reader.corpus.exports.insert((symbol.name.clone(), version), of);
    }
    while let Some((id, entry)) = reader.todo.pop() {
        stop.check()?;
        reader.corpus.types[id].shape = reader.shape(id, &entry)?;
    }
    for id in reader.lengths.keys() {
        reader.corpus.types[*id].bits = reader.bits_of_array(*id);
    }
    Ok(reader.corpus)
}

impl<'a> Reader<'a> {
    fn add(&mut self, new: Type) -> Id {
        self.corpus.types.push(new);
        self.corpus.types.len() - 1
    }

    /// The type of a variable, a member or a result, or the one that another type is made from.
    fn type_of(&mut self, user: &Entry<'a>) -> Result<Id> {
        let Some(mut entry) = user.type_of()? else { return Ok(VOID) };
        let place = entry.place();
        if let Some(id) = self.ids.get(&place) {
            return Ok(*id);
        }
        entry = entry.target(gimli::DW_AT_signature)?.unwrap_or(entry);
        if entry.has(gimli::DW_AT_declaration)
            && let Some(definition) = self.index.definition(&entry)?
        {
            entry = entry.units.entry(definition)?;
        }
        let id = self.add_type(entry)?;
        self.ids.insert(place, id);
        Ok(id)
    }

    fn add_type(&mut self, entry: Entry<'a>) -> Result<Id> {
        let pointer = u64::from(entry.units.get(entry.unit).address_size());
        let bytes = entry.number(gimli::DW_AT_byte_size);
        let bytes = bytes.unwrap_or(if is_pointer(&entry) { pointer } else { 0 });
        // clang names some pointers, and gcc none.
        let name = if is_pointer(&entry) { String::new() } else { self.index.full_name(&entry)? };
        let (file, bits) = (entry.file()?, bytes.saturating_mul(8));
        if !name.is_empty() && bits != 0 && !entry.has(gimli::DW_AT_declaration) {
            let next = self.corpus.types.len();
            let id = *self.defined.entry((name.clone(), file.clone(), bits)).or_insert(next);
            if id != next {
                return Ok(id);
            }
        }
        let id = self.add(Type { name, file, bits, shape: Shape::Unknown });
        self.todo.push((id, entry));
        Ok(id)
    }

    fn shape(&mut self, id: Id, entry: &Entry<'a>) -> Result<Shape> {
        Ok(match entry.tag() {
            _ if entry.has(gimli::DW_AT_declaration) => Shape::Unknown,
            _ if is_pointer(entry) => Shape::Pointer(self.type_of(entry)?),
            tag if is_record(tag) => Shape::Record(self.record(entry)?),
            gimli::DW_TAG_base_type => Shape::Number,
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => Shape::Alias(self.type_of(entry)?),
            gimli::DW_TAG_subroutine_type => self.function(entry)?,
            gimli::DW_TAG_enumeration_type => Shape::Enum(enumerators(entry)?),
            gimli::DW_TAG_array_type => {
                self.lengths.insert(id, length(entry)?);
                Shape::Array(self.type_of(entry)?)
            }
            _ => Shape::Unknown,
        })
    }

    fn add_function(&mut self, entry: &Entry<'a>) -> Result<Id> {
        let shape = self.function(entry)?;
        Ok(self.add(Type { shape, ..Type::default() }))
    }

    fn function(&mut self, entry: &Entry<'a>) -> Result<Shape> {
        let mut parts = vec![self.type_of(entry)?];
        // The entry of its code may lack what the optimiser has removed.
        let written = entry.origin(|it| !it.has(gimli::DW_AT_abstract_origin))?;
        for child in written.children()? {
            match child.tag() {
                // Beside `this`, compilers give constructors hidden ones, as it suits them.
                _ if child.has(gimli::DW_AT_artificial) && parts.len() > 1 => {}
                gimli::DW_TAG_formal_parameter => parts.push(self.type_of(&child)?),
                gimli::DW_TAG_unspecified_parameters if parts.last() != Some(&MORE) => {
                    parts.push(MORE);
                }
                _ => {}
            }
        }
        Ok(Shape::Function(parts))
    }

    fn record(&mut self, entry: &Entry<'a>) -> Result<Record> {
        let (mut members, mut virtuals) = (Vec::new(), BTreeMap::new());
        for child in entry.children()? {
            let is_base = child.tag() == gimli::DW_TAG_inheritance;
            // A static member is a declaration, and the pointer to the virtual functions artificial.
            let is_data = child.tag() == gimli::DW_TAG_member
                && !child.has(gimli::DW_AT_declaration)
                && !child.has(gimli::DW_AT_artificial);
            if is_base || is_data {
                let (name, offset) = (child.name()?.into_owned(), self.offset(&child));
                members.push(Member { name, is_base, offset, of: self.type_of(&child)? });
            } else if let Some(Operation::UnsignedConstant { value: slot }) =
                child.operation(gimli::DW_AT_vtable_elem_location)
                // Only clang gives a destructor a slot, and always the first.
                && !child.name()?.starts_with('~')
            {
                let of = self.add_function(&child)?;
                virtuals.insert(child.symbol()?.into_owned(), (slot.to_string(), of));
            }
        }
        Ok(Record { is_union: entry.tag() == gimli::DW_TAG_union_type, members, virtuals })
    }

    /// In bits. That of a virtual base is known only to the running program, and counts as 0.
    fn offset(&self, member: &Entry) -> u64 {
        let bytes = match member.operation(gimli::DW_AT_data_member_location) {
            Some(Operation::PlusConstant { value }) => value,
            _ => member.number(gimli::DW_AT_data_member_location).unwrap_or(0),
        };
        // Before DWARF 5, a bit-field is counted from the highest bit of the word that holds it.
        let number = |name| member.number(name).unwrap_or(0);
        let within = match member.raw.attr_value_raw(gimli::DW_AT_bit_offset) {
            None => number(gimli::DW_AT_data_bit_offset),
            Some(value) => {
                let above = value.udata_value().or(value.sdata_value().map(i64::cast_unsigned));
                let word = number(gimli::DW_AT_byte_size).wrapping_mul(8);
                let below = word.wrapping_sub(number(gimli::DW_AT_bit_size));
                let above = above.unwrap_or(0);
                if self.endian.is_big_endian() { above } else { below.wrapping_sub(above) }
            }
        };
        bytes.wrapping_mul(8).wrapping_add(within)
    }

    fn bits_of_array(&self, mut id: Id) -> u64 {
        let mut count = 1u64;
        for _ in 0..MAX_DEPTH {
            let Shape::Array(each) = self.corpus.types[id].shape else { break };
            count = count.saturating_mul(self.lengths[&id]);
            id = self.corpus.resolve(each).0;
        }
        count.saturating_mul(self.corpus.types[id].bits)
    }
}

fn is_pointer(entry: &Entry) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_ptr_to_member_type
    )
}

/// Of all dimensions together; 0 if one is left open.
fn length(array: &Entry) -> Result<u64> {
    let of_one = |range: &Entry| {
        let after_last = range.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
        range.number(gimli::DW_AT_count).or(after_last).unwrap_or(0)
    };
    Ok(array.children()?.iter().map(of_one).fold(1, u64::saturating_mul))
}

fn enumerators(entry: &Entry) -> Result<Vec<(String, String)>> {
    let mut all = Vec::new();
    for child in entry.children()? {
        let value = match child.raw.attr_value_raw(gimli::DW_AT_const_value) {
            Some(AttributeValue::Sdata(signed)) => Some(signed.to_string()),
            other => other.and_then(|it| it.udata_value()).map(|it| it.to_string()),
        };
        let name = child.name()?.into_owned();
        all.extend(value.map(|value| (name, value)));
    }
    Ok(all)
}
