//! A library's exported functions and variables, and their types.

use std::collections::BTreeMap;

use itertools::Itertools;

/// An index into [`Corpus::types`].
pub(crate) type TypeId = usize;

/// The nesting limit for types. No real type is nested deeper, and the limit ends cycles in damaged
/// debug info.
pub(crate) const MAX_DEPTH: usize = 64;

/// The exports of one library, and every type that they refer to.
#[derive(Default)]
pub struct Corpus {
    pub types: Vec<Type>,
    /// The type of each export, keyed by symbol name and version. The version is empty for an
    /// unversioned symbol.
    pub exports: BTreeMap<(String, String), TypeId>,
}

#[derive(Default)]
pub struct Type {
    /// The name, qualified with its namespaces. It is empty for an unnamed type.
    pub name: String,
    /// The name of the source file that defines the type.
    pub file: String,
    /// The size in bits.
    pub bits: u64,
    pub shape: Shape,
}

/// The kind of a type, and the types that it is composed of.
#[derive(Default)]
pub enum Shape {
    /// `void`, or a type that is declared but not defined.
    #[default]
    Unknown,
    Number,
    /// A typedef, or a qualifier such as `const`.
    Alias(TypeId),
    Pointer(TypeId),
    Array(TypeId),
    /// The name and value of each enumerator.
    Enum(Vec<(String, String)>),
    Record(Record),
    /// The return type, followed by the parameter types.
    Function(Vec<TypeId>),
}

/// A structure, class or union.
pub struct Record {
    pub is_union: bool,
    /// The data members and base classes.
    pub members: Vec<Member>,
    /// The virtual functions, keyed by symbol.
    pub virtuals: BTreeMap<String, VirtualFunction>,
}

pub struct VirtualFunction {
    /// The function's index in the virtual table.
    pub slot: u64,
    pub type_id: TypeId,
}

pub struct Member {
    /// The name, which is empty for an anonymous structure or union and for a base class.
    pub name: String,
    pub is_base: bool,
    /// The offset in bits from the start of the record.
    pub offset: u64,
    pub type_id: TypeId,
}

/// How to display an unnamed function type.
#[derive(Clone, Copy, PartialEq)]
enum FunctionStyle {
    Signature,
    /// Only "a function". This is used within a signature, to bound the recursion.
    Placeholder,
}

impl Corpus {
    /// Returns whether the symbol's source file was compiled with debug info for types.
    pub fn describes(&self, symbol: &str) -> bool {
        let next = self.exports.range((symbol.to_owned(), String::new())..).next();
        next.is_some_and(|((name, _), _)| name == symbol)
    }

    /// Follows typedefs and qualifiers. Returns the underlying type, and each name along the way.
    pub fn resolve(&self, mut id: TypeId) -> (TypeId, Vec<&str>) {
        let mut names = Vec::new();
        for _ in 0..MAX_DEPTH {
            let name = self.types[id].name.as_str();
            if !name.is_empty() {
                names.push(name);
            }
            let Shape::Alias(next) = self.types[id].shape else { break };
            id = next;
        }
        (id, names)
    }

    /// Formats a type roughly as a programmer would write it.
    pub fn display_name(&self, id: TypeId) -> String {
        self.format_type(id, FunctionStyle::Signature)
    }

    fn format_type(&self, mut id: TypeId, style: FunctionStyle) -> String {
        let mut suffix = String::new();
        for _ in 0..MAX_DEPTH {
            let Type { name, shape, bits, .. } = &self.types[id];
            if !name.is_empty() {
                return format!("{name}{suffix}");
            }
            match shape {
                Shape::Alias(target) => id = *target,
                Shape::Pointer(target) => {
                    id = *target;
                    suffix = format!("*{suffix}");
                }
                Shape::Array(element) => {
                    let element_bits = self.types[self.resolve(*element).0].bits;
                    let length = bits.checked_div(element_bits).unwrap_or(0);
                    id = *element;
                    suffix = format!("[{length}]{suffix}");
                }
                Shape::Function(signature) if style == FunctionStyle::Signature => {
                    let mut names = signature
                        .iter()
                        .map(|id| self.format_type(*id, FunctionStyle::Placeholder));
                    let result = names.next().unwrap_or_default();
                    return format!("{result} ({suffix})({})", names.join(", "));
                }
                Shape::Function(_) => return format!("a function{suffix}"),
                _ => break,
            }
        }
        format!("an unnamed type{suffix}")
    }
}
