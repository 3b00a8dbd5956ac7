//! A library's exported functions and variables, and their types.

use std::collections::BTreeMap;

/// A place in [`Corpus::types`].
pub type Id = usize;

/// No real type is nested deeper. It ends the circles of a damaged file.
pub const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Corpus {
    pub types: Vec<Type>,
    /// By symbol, with its version if it has one.
    pub exports: BTreeMap<(String, String), Id>,
}

#[derive(Default)]
pub struct Type {
    /// With its namespaces. Empty if it has none.
    pub name: String,
    /// The name of the file that defines it.
    pub file: String,
    pub bits: u64,
    pub shape: Shape,
}

#[derive(Default)]
pub enum Shape {
    /// `void`, or what is only declared.
    #[default]
    Unknown,
    Number,
    /// A typedef, or a qualifier such as `const`.
    Alias(Id),
    Pointer(Id),
    Array(Id),
    Enum(Vec<(String, String)>),
    Record(Record),
    /// The result, and then the parameters.
    Function(Vec<Id>),
}

pub struct Record {
    pub is_union: bool,
    /// Base classes too.
    pub members: Vec<Member>,
    /// Each virtual function's symbol, its place in the table, and its type.
    pub virtuals: BTreeMap<String, (String, Id)>,
}

pub struct Member {
    /// Empty for an anonymous structure or union, and for a base class.
    pub name: String,
    pub is_base: bool,
    pub offset: u64,
    pub of: Id,
}

impl Corpus {
    /// Whether the symbol's source file was compiled with the debug info for types.
    pub fn describes(&self, symbol: &str) -> bool {
        let next = self.exports.range((symbol.to_owned(), String::new())..).next();
        next.is_some_and(|((name, _), _)| name == symbol)
    }

    /// The type behind its typedefs and qualifiers, and each name on the way there.
    pub fn resolve(&self, mut id: Id) -> (Id, Vec<&str>) {
        let mut names = Vec::new();
        for _ in 0..MAX_DEPTH {
            names.extend(Some(self.types[id].name.as_str()).filter(|name| !name.is_empty()));
            let Shape::Alias(next) = self.types[id].shape else { break };
            id = next;
        }
        (id, names)
    }

    /// About as a programmer would write it.
    pub fn spell(&self, id: Id) -> String {
        self.spell_as(id, true)
    }

    fn spell_as(&self, mut id: Id, with_signature: bool) -> String {
        let mut after = String::new();
        for _ in 0..MAX_DEPTH {
            let Type { name, shape, bits, .. } = &self.types[id];
            match shape {
                _ if !name.is_empty() => return format!("{name}{after}"),
                Shape::Alias(next) => id = *next,
                Shape::Pointer(next) => (id, after) = (*next, format!("*{after}")),
                Shape::Array(next) => {
                    let each = self.types[self.resolve(*next).0].bits;
                    (id, after) =
                        (*next, format!("[{}]{after}", bits.checked_div(each).unwrap_or(0)));
                }
                Shape::Function(parts) if with_signature => {
                    let mut parts = parts.iter().map(|part| self.spell_as(*part, false));
                    let result = parts.next().unwrap_or_default();
                    return format!("{result} ({after})({})", parts.collect::<Vec<_>>().join(", "));
                }
                Shape::Function(_) => return format!("a function{after}"),
                _ => break,
            }
        }
        format!("an unnamed type{after}")
    }
}
