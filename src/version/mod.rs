//! Build numbers and versions: reading and rewriting the header, and picking the next number.

mod debian;
pub mod header;
mod lexer;
mod number;

pub use debian::DebVersion;
pub use number::{Ask, Number, Part, counters};
