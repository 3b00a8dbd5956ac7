//! Turns DWARF entries into the types of a [`Corpus`]. Each type is read once.

use std::collections::HashMap;

use anyhow::Result;
use debwright_base::stop::Stop;
use gimli::{DwTag, RunTimeEndian};

use super::entries::{Entry, Location, is_record};
use super::index::Index;
use crate::abi::corpus::{
    Array, Corpus, Function, Number, Parameter, Shape, Type, TypeId, VARIADIC, VOID,
};

pub(super) struct Reader<'r, 'a> {
    index: &'r Index<'a>,
    pub corpus: &'r mut Corpus,
    pub endian: RunTimeEndian,
    /// Returns the path under which the corpus records a source file.
    rename_file: &'r dyn Fn(&str) -> String,
    /// The index in [`Corpus::files`] of each path in the debug info.
    files: HashMap<String, usize>,
    ids: HashMap<Location, TypeId>,
    /// The named types, keyed by name, line and size. Each unit has its own copy of the types from
    /// its headers, and this map merges the copies.
    defined: HashMap<(String, String, u64, u64), TypeId>,
    /// The types that have an id but no shape yet. With recursion instead of this list, the stack
    /// could grow as deep as the number of types.
    pending: Vec<(TypeId, Entry<'a>)>,
}

impl<'r, 'a> Reader<'r, 'a> {
    /// Creates a reader that adds to `corpus`. Call [`Self::finish`] to complete the types.
    pub(super) fn new(
        index: &'r Index<'a>,
        corpus: &'r mut Corpus,
        endian: RunTimeEndian,
        rename_file: &'r dyn Fn(&str) -> String,
    ) -> Self {
        if corpus.types.is_empty() {
            // These two types get the ids `VOID` and `VARIADIC`.
            let named = |name: &str| Type { name: name.into(), ..Type::default() };
            corpus.types.extend(["void", "..."].map(named));
        }
        Self {
            index,
            corpus,
            endian,
            rename_file,
            files: HashMap::new(),
            ids: HashMap::new(),
            defined: HashMap::new(),
            pending: Vec::new(),
        }
    }

    /// Reads the types that have been referred to so far, and all that they refer to.
    pub(super) fn finish(mut self, stop: &Stop) -> Result<()> {
        while let Some((id, entry)) = self.pending.pop() {
            stop.check()?;
            self.corpus.types[id].shape = self.shape(&entry)?;
        }

        // The debug info states no size for these types.
        for id in self.corpus.innermost_first() {
            let types = &mut self.corpus.types;
            types[id].bits = match &types[id].shape {
                Shape::Alias(target) | Shape::Const(target) => types[*target].bits,
                Shape::Array(array) => {
                    let element_bits = types[array.element].bits;
                    array.lengths.iter().copied().fold(element_bits, u64::saturating_mul)
                }
                _ => continue,
            };
        }
        Ok(())
    }

    fn add(&mut self, new: Type) -> TypeId {
        self.corpus.types.push(new);
        self.corpus.types.len() - 1
    }

    /// Returns the type of a variable, a member or a result, or the type that another type is
    /// derived from.
    pub(super) fn type_of(&mut self, referrer: &Entry<'a>) -> Result<TypeId> {
        referrer.type_of()?.map_or(Ok(VOID), |entry| self.add_type(entry))
    }

    pub(super) fn add_type(&mut self, mut entry: Entry<'a>) -> Result<TypeId> {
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
        let id = self.add_definition(entry)?;
        self.ids.insert(location, id);
        Ok(id)
    }

    fn add_definition(&mut self, entry: Entry<'a>) -> Result<TypeId> {
        // Clang names some pointer types and GCC does not, so their names are ignored.
        let name =
            if is_pointer(entry.tag()) { String::new() } else { self.index.full_name(&entry)? };
        let path = entry.file()?;
        let line = entry.number(gimli::DW_AT_decl_line).unwrap_or(0);
        let bits = size_in_bytes(&entry)?.saturating_mul(8);

        if !name.is_empty() && bits != 0 && !entry.has(gimli::DW_AT_declaration) {
            // Units spell the same file's directory differently.
            let file_name = path.as_deref().and_then(|path| path.rsplit('/').next());
            let key = (name.clone(), file_name.unwrap_or_default().to_owned(), line, bits);
            let next = self.corpus.types.len();
            let id = *self.defined.entry(key).or_insert(next);
            if id != next {
                return Ok(id);
            }
        }
        let file = path.map(|path| {
            *self.files.entry(path).or_insert_with_key(|path| {
                self.corpus.files.push((self.rename_file)(path));
                self.corpus.files.len() - 1
            })
        });
        let alignment = entry.number(gimli::DW_AT_alignment);
        let id = self.add(Type { name, file, line, bits, alignment, shape: Shape::Unknown });
        self.pending.push((id, entry));
        Ok(id)
    }

    fn shape(&mut self, entry: &Entry<'a>) -> Result<Shape> {
        if entry.has(gimli::DW_AT_declaration) {
            return Ok(Shape::Unknown);
        }
        Ok(match entry.tag() {
            tag if is_pointer(tag) => Shape::Pointer(self.type_of(entry)?),
            tag if is_record(tag) => Shape::Record(self.record(entry)?.into()),
            gimli::DW_TAG_base_type => Shape::Number(number_kind(entry)?),
            gimli::DW_TAG_const_type => Shape::Const(self.type_of(entry)?),
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => Shape::Alias(self.type_of(entry)?),
            gimli::DW_TAG_subroutine_type => Shape::Function(self.function(entry)?),
            gimli::DW_TAG_enumeration_type => Shape::Enum(enumerators(entry)?),
            gimli::DW_TAG_array_type => Shape::Array(Array {
                element: self.type_of(entry)?,
                lengths: entry.children()?.iter().map(dimension_length).collect(),
                is_vector: entry.has(gimli::DW_AT_GNU_vector),
            }),
            _ => Shape::Unknown,
        })
    }

    pub(super) fn add_function(&mut self, entry: &Entry<'a>) -> Result<TypeId> {
        let function = self.function(entry)?;
        Ok(self.add_signature(function))
    }

    pub(super) fn add_signature(&mut self, function: Function) -> TypeId {
        self.add(Type { shape: Shape::Function(function), ..Type::default() })
    }

    pub(super) fn function(&mut self, entry: &Entry<'a>) -> Result<Function> {
        // The entry for the function's code may lack parameters that the optimiser has removed.
        let source_entry = entry.origin(|origin| !origin.has(gimli::DW_AT_abstract_origin))?;
        let mut children = Vec::new();
        for child in source_entry.children()? {
            if child.tag() == gimli::DW_TAG_GNU_formal_parameter_pack {
                children.extend(child.children()?);
            } else {
                children.push(child);
            }
        }

        let mut parameters: Vec<Parameter> = Vec::new();
        for child in children {
            // Compilers add hidden parameters to constructors as they see fit. Only `this` counts.
            if child.has(gimli::DW_AT_artificial) && !parameters.is_empty() {
                continue;
            }
            let type_id = match child.tag() {
                gimli::DW_TAG_formal_parameter => self.type_of(&child)?,
                // With no parameter before it, this entry stands for the `()` of old C.
                gimli::DW_TAG_unspecified_parameters
                    if parameters.last().is_some_and(|last| last.type_id != VARIADIC) =>
                {
                    VARIADIC
                }
                _ => continue,
            };
            parameters.push(Parameter { name: child.name()?.into_owned(), type_id });
        }

        let convention = source_entry.code(gimli::DW_AT_calling_convention);
        let first_foreign = u64::from(gimli::DW_CC_lo_user.0);
        Ok(Function {
            result: self.type_of(entry)?,
            parameters,
            has_foreign_convention: convention.is_some_and(|code| code >= first_foreign),
        })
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

fn size_in_bytes(entry: &Entry) -> Result<u64> {
    let pointer_size = u64::from(entry.units.get(entry.unit).address_size());
    let is_method_pointer = entry.tag() == gimli::DW_TAG_ptr_to_member_type
        && entry.type_of()?.is_some_and(|target| target.tag() == gimli::DW_TAG_subroutine_type);
    Ok(match entry.number(gimli::DW_AT_byte_size) {
        _ if is_method_pointer => 2 * pointer_size,
        Some(bytes) => bytes,
        None if is_pointer(entry.tag()) => pointer_size,
        None => 0,
    })
}

pub(super) fn number_kind(base_type: &Entry) -> Result<Number> {
    let encoding = base_type.code(gimli::DW_AT_encoding).and_then(|code| code.try_into().ok());
    Ok(match gimli::DwAte(encoding.unwrap_or(0)) {
        gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => Number::Signed,
        gimli::DW_ATE_boolean => Number::Boolean,
        gimli::DW_ATE_complex_float => Number::Complex,
        gimli::DW_ATE_float if !["long double", "__bf16"].contains(&&*base_type.name()?) => {
            Number::Float
        }
        gimli::DW_ATE_float | gimli::DW_ATE_decimal_float => Number::OtherFloat,
        _ => Number::Unsigned,
    })
}

/// Returns the number of elements in one dimension of an array, or 0 if it has no bound.
fn dimension_length(range: &Entry) -> u64 {
    let after_last = range.number(gimli::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
    range.number(gimli::DW_AT_count).or(after_last).unwrap_or(0)
}

pub(super) fn enumerators(entry: &Entry) -> Result<Vec<(String, i128)>> {
    let mut enumerators = Vec::new();
    for child in entry.children()? {
        if let Some(value) = child.constant() {
            enumerators.push((child.name()?.into_owned(), value));
        }
    }
    Ok(enumerators)
}
