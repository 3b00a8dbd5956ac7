//! Build numbers and versions: reading and rewriting the header, and picking the next number.

mod debian;

pub use debian::DebVersion;
