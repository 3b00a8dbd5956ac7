//! Reads the members, base classes and member functions of a structure, class or union.

use anyhow::Result;
use gimli::{AttributeValue, DwAt, Endianity, Operation, RunTimeEndian};

use super::entries::Entry;
use super::reader::Reader;
use crate::abi::corpus::{MAX_DEPTH, Member, MemberKind, Record, VirtualFunction, unqualified};

/// What a class declares about creating, copying and destroying its objects.
#[derive(Default)]
struct SpecialMembers {
    has_user_provided_copy_or_destructor: bool,
    /// For each copy or move constructor, whether it is deleted.
    copy_constructors: Vec<bool>,
    has_move_assignment: bool,

    /// The constructors that are neither deleted nor a private copy constructor.
    usable_constructors: usize,
    has_template_constructor: bool,
}

impl<'a> Reader<'_, 'a> {
    pub(super) fn record(&mut self, class: &Entry<'a>) -> Result<Record> {
        let mut record = Record {
            is_union: class.tag() == gimli::DW_TAG_union_type,
            is_passed_by_reference: class
                .code(gimli::DW_AT_calling_convention)
                .map(|convention| convention == u64::from(gimli::DW_CC_pass_by_reference.0)),
            ..Record::default()
        };
        let mut special = SpecialMembers::default();
        let class_name = class.name()?;
        let constructor_name = unqualified(&class_name);

        for child in class.children()? {
            let is_artificial = child.has(gimli::DW_AT_artificial);
            match child.tag() {
                // A static member is a declaration, and the virtual table pointer is artificial.
                gimli::DW_TAG_member if child.has(gimli::DW_AT_declaration) || is_artificial => {}
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    record.has_public_data |=
                        accessibility(class, &child) == gimli::DW_ACCESS_public;
                    record.members.push(self.member(class, &child)?);
                }
                gimli::DW_TAG_template_type_parameter => {
                    record.arguments.push(self.type_of(&child)?);
                }
                gimli::DW_TAG_GNU_template_parameter_pack => {
                    for argument in child.children()? {
                        record.arguments.push(self.type_of(&argument)?);
                    }
                }
                gimli::DW_TAG_subprogram if !is_artificial => {
                    record.has_methods = true;
                    let name = child.name()?;
                    if name.starts_with('~') {
                        record.has_virtual_destructor |= is_set(&child, gimli::DW_AT_virtuality);
                        special.has_user_provided_copy_or_destructor |= is_user_provided(&child);
                    } else if name == constructor_name {
                        special.add_constructor(class, &class_name, &child)?;
                    } else if name
                        .strip_prefix(&constructor_name)
                        .is_some_and(|rest| rest.starts_with('<'))
                    {
                        special.has_template_constructor = true;
                    } else if name == "operator=" {
                        special.has_move_assignment |= reference_to_class(&child, &class_name)?
                            == Some(gimli::DW_TAG_rvalue_reference_type);
                    }
                    record.virtuals.extend(self.virtual_function(&child)?);
                }
                _ => {}
            }
        }

        record.is_nontrivial = special.is_nontrivial();
        record.constructors = special.constructors();
        Ok(record)
    }

    fn member(&mut self, class: &Entry, member: &Entry<'a>) -> Result<Member> {
        let kind = if member.tag() == gimli::DW_TAG_inheritance {
            MemberKind::Base {
                is_virtual: is_set(member, gimli::DW_AT_virtuality),
                is_public: accessibility(class, member) == gimli::DW_ACCESS_public,
            }
        } else {
            let width = member.number(gimli::DW_AT_bit_size);
            width.map_or(MemberKind::Field, |width| MemberKind::BitField { width })
        };
        Ok(Member {
            name: member.name()?.into_owned(),
            kind,
            offset: offset(member, self.endian),
            alignment: member.number(gimli::DW_AT_alignment),
            type_id: self.type_of(member)?,
        })
    }

    /// Returns `None` for a destructor, because GCC records no slot for it, and Clang a wrong one.
    fn virtual_function(&mut self, function: &Entry<'a>) -> Result<Option<VirtualFunction>> {
        let Some(Operation::UnsignedConstant { value: slot }) =
            function.operation(gimli::DW_AT_vtable_elem_location)
        else {
            return Ok(None);
        };
        let name = function.name()?.into_owned();
        if name.starts_with('~') {
            return Ok(None);
        }
        let mut signature = self.function(function)?;
        signature.parameters.drain(..signature.parameters.len().min(1));
        let type_id = self.add_signature(signature);
        Ok(Some(VirtualFunction { name, symbol: function.symbol()?.into_owned(), slot, type_id }))
    }
}

impl SpecialMembers {
    fn add_constructor(&mut self, class: &Entry, name: &str, constructor: &Entry) -> Result<()> {
        let is_deleted = constructor.has(gimli::DW_AT_deleted);
        let is_private = accessibility(class, constructor) == gimli::DW_ACCESS_private;
        let is_copy = reference_to_class(constructor, name)?.is_some();
        self.usable_constructors += usize::from(!(is_deleted || is_copy && is_private));
        if is_copy {
            self.copy_constructors.push(is_deleted);
            self.has_user_provided_copy_or_destructor |= is_user_provided(constructor);
        }

        Ok(())
    }

    /// Returns the number of usable constructors, unless the compiler can generate others. A class
    /// that has none can still be initialised as an aggregate.
    fn constructors(&self) -> Option<usize> {
        let are_all_known = !self.copy_constructors.is_empty() && !self.has_template_constructor;
        (are_all_known && self.usable_constructors > 0).then_some(self.usable_constructors)
    }

    /// Applies the Itanium C++ ABI's rule for "non-trivial for the purposes of calls".
    fn is_nontrivial(&self) -> bool {
        let cannot_be_copied = if self.copy_constructors.is_empty() {
            self.has_move_assignment
        } else {
            self.copy_constructors.iter().all(|is_deleted| *is_deleted)
        };
        self.has_user_provided_copy_or_destructor || cannot_be_copied
    }
}

fn is_set(entry: &Entry, name: DwAt) -> bool {
    entry.code(name).is_some_and(|value| value != 0)
}

fn is_user_provided(function: &Entry) -> bool {
    !function.has(gimli::DW_AT_deleted)
        && function.code(gimli::DW_AT_defaulted) != Some(gimli::DW_DEFAULTED_in_class.0.into())
}

fn accessibility(class: &Entry, member: &Entry) -> gimli::DwAccess {
    accessibility_in(class.tag() == gimli::DW_TAG_class_type, member)
}

/// Whether a declaration is of a private member that is not virtual.
pub(super) fn is_private_member(is_in_class: bool, declaration: &Entry) -> bool {
    accessibility_in(is_in_class, declaration) == gimli::DW_ACCESS_private
        && !is_set(declaration, gimli::DW_AT_virtuality)
}

fn accessibility_in(is_in_class: bool, member: &Entry) -> gimli::DwAccess {
    if let Some(AttributeValue::Accessibility(access)) =
        member.raw.attr_value(gimli::DW_AT_accessibility)
    {
        return access;
    }
    // In DWARF 2, the default depends on the kind of member, and later on the kind of class.
    let is_private =
        if member.version() == 2 { member.tag() == gimli::DW_TAG_inheritance } else { is_in_class };
    if is_private { gimli::DW_ACCESS_private } else { gimli::DW_ACCESS_public }
}

/// If the function's only parameter is a reference to the class, returns the kind of reference.
fn reference_to_class(function: &Entry, class_name: &str) -> Result<Option<gimli::DwTag>> {
    let mut parameters = function.children()?;
    parameters.retain(|child| !child.has(gimli::DW_AT_artificial));
    let [parameter] = &parameters[..] else { return Ok(None) };

    let mut reference = None;
    let mut next = parameter.type_of()?;
    for _ in 0..MAX_DEPTH {
        let Some(entry) = next else { break };
        match entry.tag() {
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                reference = Some(entry.tag());
            }
            gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type | gimli::DW_TAG_typedef => {}
            _ => {
                let class = entry.target(gimli::DW_AT_signature)?.unwrap_or(entry);
                return Ok(if class.name()? == class_name { reference } else { None });
            }
        }
        next = entry.type_of()?;
    }
    Ok(None)
}

/// Returns a member's offset in bits.
fn offset(member: &Entry, endian: RunTimeEndian) -> u64 {
    let bytes = match member.operation(gimli::DW_AT_data_member_location) {
        Some(Operation::PlusConstant { value }) => value,
        _ => member.number(gimli::DW_AT_data_member_location).unwrap_or(0),
    };
    // Before DWARF 5, a bit-field's offset counts from the highest bit of its storage unit.
    let number = |name| member.number(name).unwrap_or(0);
    let bits = match member.raw.attr_value_raw(gimli::DW_AT_bit_offset) {
        None => number(gimli::DW_AT_data_bit_offset),
        Some(value) => {
            let from_top =
                value.udata_value().or(value.sdata_value().map(i64::cast_unsigned)).unwrap_or(0);
            if endian.is_big_endian() {
                from_top
            } else {
                let word_bits = number(gimli::DW_AT_byte_size).wrapping_mul(8);
                word_bits.wrapping_sub(number(gimli::DW_AT_bit_size)).wrapping_sub(from_top)
            }
        }
    };
    bytes.wrapping_mul(8).wrapping_add(bits)
}
