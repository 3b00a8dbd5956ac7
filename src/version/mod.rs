//! Build numbers and versions: reading and rewriting the header, and picking the next number.

mod debian;
pub mod header;
mod lexer;
mod macros;
mod number;
mod relation;

pub use debian::DebVersion;
pub use macros::{Base, Macro, Macros};
pub use number::{Ask, Level, Number};
pub use relation::{Operator, Relation};
