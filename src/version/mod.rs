//! Build numbers and versions: reading and rewriting the header, and picking the next number.

mod debian;
pub mod header;
mod lexer;
mod number;
mod relation;

pub use debian::DebVersion;
pub use number::{Ask, Number, Part, counters};
pub use relation::{Operator, Relation};
