//! Reads functions, variables and types from DWARF debug info.
//!
//! [`Sections`] loads the debug info of a file. [`read_library`] then reads the types of a
//! library's exports, and [`read_headers`] reads everything that compiled headers define.

mod classes;
mod entries;
mod headers;
mod index;
mod library;
mod reader;
mod sections;

pub use headers::{Probe, ProbeObject, read_headers};
pub use library::read_library;
pub use sections::Sections;
