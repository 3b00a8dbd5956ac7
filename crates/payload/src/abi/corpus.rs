//! The functions, variables and types that have been read from debug info.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// An index into [`Corpus::types`].
pub(crate) type TypeId = usize;

/// The id of `void`, which is the same in every corpus.
pub(crate) const VOID: TypeId = 0;
/// The id of the `...` of a variadic function.
pub(crate) const VARIADIC: TypeId = 1;

/// How many typedefs, pointers or origins are followed in order to find or print a name. The limit
/// also ends cycles in damaged debug info.
pub(crate) const MAX_DEPTH: usize = 64;

/// The interface of one library or of a set of headers, and every type that it refers to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Corpus {
    pub(crate) types: Vec<Type>,
    /// The paths of the source files that define the types.
    pub(crate) files: Vec<String>,
    /// The type of each export, by symbol name and then by version. The version is empty for an
    /// unversioned symbol, and for a declaration in a header.
    pub(crate) exports: BTreeMap<String, BTreeMap<String, TypeId>>,
    /// The exports that are private members of a class, and are not virtual.
    pub(crate) private_exports: BTreeSet<String>,
    /// For a library that hides none of its functions, the header from which its own code has got
    /// the declaration of each export, as far as that is known.
    pub(crate) declaring_files: BTreeMap<String, String>,
    /// For headers, the structures, enums and typedefs that they define.
    pub(crate) definitions: Vec<TypeId>,
    /// For a library, the names of all classes that its code uses, without template arguments.
    pub(crate) used_classes: BTreeSet<String>,
    /// For a library, whether any of its code is in a language other than C and assembly.
    pub(crate) has_cpp: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Type {
    /// The name, qualified with its namespaces. It is empty for an unnamed type.
    pub name: String,
    /// The defining file, as an index into [`Corpus::files`].
    pub file: Option<usize>,
    pub line: u64,
    /// The size in bits.
    pub bits: u64,
    /// The alignment in bytes, if the source code requests one.
    pub alignment: Option<u64>,
    pub shape: Shape,
}

/// The kind of a type, and the types that it is composed of.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// `void`, or a type that is declared but not defined.
    #[default]
    Unknown,
    Number(Number),
    /// A typedef, or a qualifier such as `volatile`.
    Alias(TypeId),
    Const(TypeId),
    /// A pointer or a reference.
    Pointer(TypeId),
    Array(Array),
    /// The name and value of each enumerator.
    Enum(Vec<(String, i128)>),
    Record(Box<Record>),
    Function(Function),
}

/// How the bits of a number are interpreted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Number {
    Signed,
    Unsigned,
    Boolean,
    Float,
    /// A `long double` or a similar type that shares its size with another floating-point format.
    OtherFloat,
    Complex,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Array {
    pub element: TypeId,
    /// The length of each dimension, which is 0 if the dimension has no bound.
    pub lengths: Vec<u64>,
    /// Whether it is a SIMD vector, which is passed in a register.
    pub is_vector: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Function {
    pub result: TypeId,
    pub parameters: Vec<Parameter>,
    /// Whether an attribute selects another calling convention than the platform's.
    pub has_foreign_convention: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Parameter {
    /// The name, which only the definition of a function has.
    pub name: String,
    pub type_id: TypeId,
}

/// A structure, class or union.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub is_union: bool,
    /// The data members and base classes.
    pub members: Vec<Member>,
    /// The virtual functions that the class itself declares, except for the destructor.
    pub virtuals: Vec<VirtualFunction>,
    pub has_virtual_destructor: bool,
    pub has_methods: bool,
    pub has_public_data: bool,

    /// The number of constructors with which a program could create or copy the class. It is `None`
    /// if the compiler generates any of them.
    pub constructors: Option<usize>,
    /// Whether the class's own special members keep it from being passed in registers.
    pub is_nontrivial: bool,
    /// The compiler's statement of whether the class is passed through a pointer. It covers the
    /// members too, but only Clang makes it.
    pub is_passed_by_reference: Option<bool>,
    /// The template arguments that are types.
    pub arguments: Vec<TypeId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct VirtualFunction {
    /// The unqualified name.
    pub name: String,
    pub symbol: String,
    /// The function's index in the virtual table.
    pub slot: u64,
    /// The signature, without `this`.
    pub type_id: TypeId,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    /// The name, which is empty for an anonymous structure or union and for a base class.
    pub name: String,
    pub kind: MemberKind,
    /// The offset in bits from the start of the record. The offset of a virtual base is known only
    /// at run time, and counts as 0.
    pub offset: u64,
    /// The alignment in bytes, if the source code requests one.
    pub alignment: Option<u64>,
    pub type_id: TypeId,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum MemberKind {
    Field,
    BitField { width: u64 },
    Base { is_virtual: bool, is_public: bool },
}

impl Member {
    pub(crate) fn is_base(&self) -> bool {
        matches!(self.kind, MemberKind::Base { .. })
    }

    pub(crate) fn is_virtual_base(&self) -> bool {
        matches!(self.kind, MemberKind::Base { is_virtual: true, .. })
    }
}

impl Shape {
    /// Returns the types whose bytes are a part of this type.
    fn contained(&self) -> Vec<TypeId> {
        match self {
            Self::Alias(target) | Self::Const(target) => vec![*target],
            Self::Array(array) => vec![array.element],
            Self::Record(record) => record.members.iter().map(|member| member.type_id).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns every type that this type refers to.
    fn referenced(&self) -> Vec<TypeId> {
        let mut ids = self.contained();
        match self {
            Self::Pointer(target) => ids.push(*target),
            Self::Record(record) => {
                ids.extend(&record.arguments);
                ids.extend(record.virtuals.iter().map(|function| function.type_id));
            }
            Self::Function(function) => {
                ids.push(function.result);
                ids.extend(function.parameters.iter().map(|parameter| parameter.type_id));
            }
            _ => {}
        }
        ids
    }
}

/// How to display a type.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    AsDeclared,
    WithoutTypedefs,
    /// For a type within a signature. A function is only called "a function", to bound the
    /// recursion.
    InSignature,
}

impl Corpus {
    /// Whether the type of this export is known.
    pub fn describes(&self, symbol: &str) -> bool {
        self.exports.contains_key(symbol)
    }

    pub fn described_exports(&self) -> impl Iterator<Item = &str> {
        self.exports.keys().map(String::as_str)
    }

    /// Whether there is neither an export nor a definition.
    pub fn is_empty(&self) -> bool {
        self.exports.is_empty() && self.definitions.is_empty()
    }

    /// Whether every index is in range. The rest of the code relies on that.
    pub(crate) fn is_consistent(&self) -> bool {
        let exports = self.exports.values().flat_map(BTreeMap::values);
        let referenced = self.types.iter().flat_map(|defined| defined.shape.referenced());
        let mut files = self.types.iter().filter_map(|defined| defined.file);
        files.all(|file| file < self.files.len())
            && exports
                .chain(&self.definitions)
                .copied()
                .chain(referenced)
                .all(|id| id < self.types.len())
    }

    /// Returns all types, each after the types that it contains. Only damaged debug info has a type
    /// that contains itself, and such a cycle is cut at an arbitrary place.
    pub(crate) fn innermost_first(&self) -> Vec<TypeId> {
        let mut order = Vec::with_capacity(self.types.len());
        let mut is_seen = vec![false; self.types.len()];
        // The stack has the types being visited, and for each the parts that remain.
        let mut stack = vec![(None, (0..self.types.len()).collect_vec())];
        while let Some((id, parts)) = stack.last_mut() {
            match parts.pop() {
                Some(part) if is_seen[part] => {}
                Some(part) => {
                    is_seen[part] = true;
                    stack.push((Some(part), self.types[part].shape.contained()));
                }
                None => {
                    order.extend(*id);
                    stack.pop();
                }
            }
        }
        order
    }

    /// Returns the names of a type: those of its typedefs, and then its own.
    pub(crate) fn names(&self, mut id: TypeId) -> Vec<&str> {
        let mut names = Vec::new();
        for _ in 0..MAX_DEPTH {
            let name = self.types[id].name.as_str();
            if !name.is_empty() {
                names.push(name);
            }
            let (Shape::Alias(next) | Shape::Const(next)) = self.types[id].shape else { break };
            id = next;
        }
        names
    }

    pub(crate) fn file_of(&self, defined: &Type) -> Option<&str> {
        Some(&self.files[defined.file?])
    }

    /// Formats a type roughly as a programmer would write it.
    pub(crate) fn display_name(&self, id: TypeId) -> String {
        self.format_type(id, Style::AsDeclared)
    }

    /// Formats the type that a typedef stands for.
    pub(crate) fn expanded_name(&self, id: TypeId) -> String {
        self.format_type(id, Style::WithoutTypedefs)
    }

    fn format_type(&self, mut id: TypeId, style: Style) -> String {
        let mut suffix = String::new();
        for _ in 0..MAX_DEPTH {
            let Type { name, shape, .. } = &self.types[id];
            let is_skipped = style == Style::WithoutTypedefs && matches!(shape, Shape::Alias(_));
            if !name.is_empty() && !is_skipped {
                return format!("{name}{suffix}");
            }
            match shape {
                Shape::Alias(target) | Shape::Const(target) => id = *target,
                Shape::Pointer(target) => {
                    id = *target;
                    suffix = format!("*{suffix}");
                }
                Shape::Array(array) => {
                    id = array.element;
                    let kind = if array.is_vector { " vector" } else { "" };
                    suffix = format!("{kind}[{}]{suffix}", array.lengths.iter().join("]["));
                }
                Shape::Function(function) if style != Style::InSignature => {
                    let format = |id| self.format_type(id, Style::InSignature);
                    let mut parameters =
                        function.parameters.iter().map(|parameter| format(parameter.type_id));
                    let parameters = parameters.join(", ");
                    return format!("{} ({suffix})({parameters})", format(function.result));
                }
                Shape::Function(_) => return format!("a function{suffix}"),
                _ => break,
            }
        }
        format!("an unnamed type{suffix}")
    }
}

/// Removes the template arguments from a qualified name, so that `gpu::Box<int>::Lid` becomes
/// `gpu::Box::Lid`.
pub(crate) fn without_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let mut result = String::new();
    for character in name.chars() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => result.push(character),
            _ => {}
        }
    }
    result
}

/// Returns the last part of a qualified name, without template arguments.
pub(crate) fn unqualified(name: &str) -> String {
    without_arguments(name).rsplit("::").next().unwrap_or_default().to_owned()
}
