//! Builds a [`Corpus`] from a library's debug info. Only types that an export refers to are read.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use debwright_base::stop::Stop;
use gimli::{AttributeValue, DwTag, EndianSlice, Endianity, Operation, RunTimeEndian};

use super::corpus::{Corpus, MAX_DEPTH, Member, Record, Shape, Type, TypeId, VirtualFunction};
use super::entries::{Entry, Location, Units, is_record};
use super::index::Index;
use super::sections::Sections;
use crate::elf::Elf;

const VOID: TypeId = 0;
/// The `...` of a variadic function.
const VARIADIC: TypeId = 1;

struct Reader<'a> {
    index: Index<'a>,
    endian: RunTimeEndian,
    corpus: Corpus,
    ids: HashMap<Location, TypeId>,
    /// The named types, keyed by name, file and size. Each unit has its own copy of the types from
    /// its headers, and this map merges the copies.
    defined: HashMap<(String, String, u64), TypeId>,
    /// The types that have an id but no shape yet. With recursion instead of this list, the stack
    /// could grow as deep as the number of types.
    pending: Vec<(TypeId, Entry<'a>)>,
    /// The number of elements of each array type.
    array_lengths: HashMap<TypeId, u64>,
}

/// Reads the types of the library's exports. `shared` is the supplementary file that `own` refers
/// to, if any.
pub fn read(
    own: &Sections,
    shared: Option<&Sections>,
    library: &Elf,
    stop: &Stop,
) -> Result<Corpus> {
    let shared = shared.map(|sections| &sections.dwarf);
    let dwarf = own.dwarf.borrow_with_sup(shared, |section| EndianSlice::new(section, own.endian));
    let units = Units::new(&dwarf)?;
    let mut reader = Reader {
        index: Index::new(&units, library, stop)?,
        endian: own.endian,
        corpus: Corpus::default(),
        ids: HashMap::new(),
        defined: HashMap::new(),
        pending: Vec::new(),
        array_lengths: HashMap::new(),
    };
    // These two types get the ids `VOID` and `VARIADIC`.
    for name in ["void", "..."] {
        reader.add(Type { name: name.into(), ..Type::default() });
    }

    for symbol in &library.exports {
        let Some(entry) = reader.index.export(&units, symbol)? else { continue };
        let type_id = match entry.tag() {
            gimli::DW_TAG_subprogram => reader.add_function(&entry)?,
            _ => reader.type_of(&entry)?,
        };
        let version = symbol.version.clone().unwrap_or_default();
        reader.corpus.exports.insert((symbol.name.clone(), version), type_id);
    }

    while let Some((id, entry)) = reader.pending.pop() {
        stop.check()?;
        reader.corpus.types[id].shape = reader.shape(id, &entry)?;
    }
    for id in reader.array_lengths.keys() {
        reader.corpus.types[*id].bits = reader.bits_of_array(*id);
    }
    Ok(reader.corpus)
}

impl<'a> Reader<'a> {
    fn add(&mut self, new: Type) -> TypeId {
        self.corpus.types.push(new);
        self.corpus.types.len() - 1
    }

    /// Returns the type of a variable, a member or a result, or the type that another type is
    /// derived from.
    fn type_of(&mut self, referrer: &Entry<'a>) -> Result<TypeId> {
        let Some(mut entry) = referrer.type_of()? else { return Ok(VOID) };
        let location = entry.location();
        if let Some(id) = self.ids.get(&location) {
            return Ok(*id);
        }
        entry = entry.target(gimli::DW_AT_signature)?.unwrap_or(entry);
        if entry.has(gimli::DW_AT_declaration)
            && let Some(definition) = self.index.definition(&entry)?
        {
            entry = entry.units.entry(definition)?;
        }
        let id = self.add_type(entry)?;
        self.ids.insert(location, id);
        Ok(id)
    }

    fn add_type(&mut self, entry: Entry<'a>) -> Result<TypeId> {
        let pointer_size = u64::from(entry.units.get(entry.unit).address_size());
        let bytes = entry.number(gimli::DW_AT_byte_size);
        let bytes = bytes.unwrap_or(if is_pointer(entry.tag()) { pointer_size } else { 0 });
        // clang names some pointer types and gcc does not, so their names are ignored.
        let name =
            if is_pointer(entry.tag()) { String::new() } else { self.index.full_name(&entry)? };
        let file = entry.file()?;
        let bits = bytes.saturating_mul(8);

        if !name.is_empty() && bits != 0 && !entry.has(gimli::DW_AT_declaration) {
            let next = self.corpus.types.len();
            let id = *self.defined.entry((name.clone(), file.clone(), bits)).or_insert(next);
            if id != next {
                return Ok(id);
            }
        }
        let id = self.add(Type { name, file, bits, shape: Shape::Unknown });
        self.pending.push((id, entry));
        Ok(id)
    }

    fn shape(&mut self, id: TypeId, entry: &Entry<'a>) -> Result<Shape> {
        if entry.has(gimli::DW_AT_declaration) {
            return Ok(Shape::Unknown);
        }
        Ok(match entry.tag() {
            tag if is_pointer(tag) => Shape::Pointer(self.type_of(entry)?),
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
                self.array_lengths.insert(id, length(entry)?);
                Shape::Array(self.type_of(entry)?)
            }
            _ => Shape::Unknown,
        })
    }

    fn add_function(&mut self, entry: &Entry<'a>) -> Result<TypeId> {
        let shape = self.function(entry)?;
        Ok(self.add(Type { shape, ..Type::default() }))
    }

    fn function(&mut self, entry: &Entry<'a>) -> Result<Shape> {
        let mut signature = vec![self.type_of(entry)?];
        // The entry for the function's code may lack parameters that the optimiser has removed.
        let source_entry = entry.origin(|origin| !origin.has(gimli::DW_AT_abstract_origin))?;
        for child in source_entry.children()? {
            // Compilers add hidden parameters to constructors as they see fit. Only `this` counts.
            if child.has(gimli::DW_AT_artificial) && signature.len() > 1 {
                continue;
            }
            match child.tag() {
                gimli::DW_TAG_formal_parameter => signature.push(self.type_of(&child)?),
                gimli::DW_TAG_unspecified_parameters if signature.last() != Some(&VARIADIC) => {
                    signature.push(VARIADIC);
                }
                _ => {}
            }
        }
        Ok(Shape::Function(signature))
    }

    fn record(&mut self, entry: &Entry<'a>) -> Result<Record> {
        let mut members = Vec::new();
        let mut virtuals = BTreeMap::new();
        for child in entry.children()? {
            let is_base = child.tag() == gimli::DW_TAG_inheritance;
            // A static member is a declaration, and the virtual table pointer is artificial.
            let is_data = child.tag() == gimli::DW_TAG_member
                && !child.has(gimli::DW_AT_declaration)
                && !child.has(gimli::DW_AT_artificial);
            if is_base || is_data {
                let name = child.name()?.into_owned();
                let offset = self.offset(&child);
                members.push(Member { name, is_base, offset, type_id: self.type_of(&child)? });
            } else if let Some(Operation::UnsignedConstant { value: slot }) =
                child.operation(gimli::DW_AT_vtable_elem_location)
                // Only clang records a slot for a destructor, and it is always the first slot.
                && !child.name()?.starts_with('~')
            {
                let type_id = self.add_function(&child)?;
                virtuals.insert(child.symbol()?.into_owned(), VirtualFunction { slot, type_id });
            }
        }
        Ok(Record { is_union: entry.tag() == gimli::DW_TAG_union_type, members, virtuals })
    }

    /// Returns a member's offset in bits. The offset of a virtual base is known only at run time,
    /// and counts as 0.
    fn offset(&self, member: &Entry) -> u64 {
        let bytes = match member.operation(gimli::DW_AT_data_member_location) {
            Some(Operation::PlusConstant { value }) => value,
            _ => member.number(gimli::DW_AT_data_member_location).unwrap_or(0),
        };
        // Before DWARF 5, a bit-field's offset counts from the highest bit of its storage unit.
        let number = |name| member.number(name).unwrap_or(0);
        let bits = match member.raw.attr_value_raw(gimli::DW_AT_bit_offset) {
            None => number(gimli::DW_AT_data_bit_offset),
            Some(value) => {
                let from_top = value
                    .udata_value()
                    .or(value.sdata_value().map(i64::cast_unsigned))
                    .unwrap_or(0);
                if self.endian.is_big_endian() {
                    from_top
                } else {
                    let word_bits = number(gimli::DW_AT_byte_size).wrapping_mul(8);
                    word_bits.wrapping_sub(number(gimli::DW_AT_bit_size)).wrapping_sub(from_top)
                }
            }
        };
        bytes.wrapping_mul(8).wrapping_add(bits)
    }

    fn bits_of_array(&self, mut id: TypeId) -> u64 {
        let mut count = 1u64;
        for _ in 0..MAX_DEPTH {
            let Shape::Array(element) = self.corpus.types[id].shape else { break };
            count = count.saturating_mul(self.array_lengths[&id]);
            id = self.corpus.resolve(element).0;
        }
        count.saturating_mul(self.corpus.types[id].bits)
    }
}

fn is_pointer(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_ptr_to_member_type
    )
}

/// Returns the number of elements in all dimensions together, or 0 if a dimension has no bound.
fn length(array: &Entry) -> Result<u64> {
    let dimension_length = |range: &Entry| {
        let after_last = range.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
        range.number(gimli::DW_AT_count).or(after_last).unwrap_or(0)
    };
    Ok(array.children()?.iter().map(dimension_length).fold(1, u64::saturating_mul))
}

fn enumerators(entry: &Entry) -> Result<Vec<(String, String)>> {
    let mut enumerators = Vec::new();
    for child in entry.children()? {
        let value = match child.raw.attr_value_raw(gimli::DW_AT_const_value) {
            Some(AttributeValue::Sdata(signed)) => Some(signed.to_string()),
            other => other.and_then(|value| value.udata_value()).map(|value| value.to_string()),
        };
        let name = child.name()?.into_owned();
        if let Some(value) = value {
            enumerators.push((name, value));
        }
    }
    Ok(enumerators)
}
