//! Build numbers and versions: reading and rewriting them in files, and picking the next number.

mod base;
mod base_version;
pub mod header;
mod lexer;
mod locations;
mod number;
mod package;
mod pattern;
mod relation;

pub use base::{Base, TagPattern};
pub use base_version::BaseVersion;
pub use header::Macro;
pub use locations::{NumberLocation, NumberLocations};
pub use number::{Level, Number, NumberRequest, Stage};
pub use package::Version;
pub use pattern::Pattern;
pub use relation::{Operator, Relation};
