//! Detects changed types and layouts by comparing the DWARF debug info of two libraries.
//!
//! [`Sections`] loads the debug info, [`read`] turns it into a [`Corpus`], and [`Comparison`]
//! compares two corpora to produce a list of [`Change`]s.
//!
//! libabigail is not used. Its tools understand neither reserved bits nor every kind of header, and
//! take longer on a C++ library than all the rest of the release.

mod change;
mod comparison;
mod corpus;
mod entries;
mod index;
mod members;
mod reader;
mod sections;

pub use change::{Change, ReportLimits, report};
pub use comparison::Comparison;
pub use corpus::Corpus;
pub use reader::read;
pub use sections::Sections;
