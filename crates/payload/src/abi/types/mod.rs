//! Changed types and layouts, from the debug info. libabigail's tools know neither reserved bits nor
//! every kind of header, and take longer over a C++ library than all the rest of its release.

mod change;
mod corpus;
mod entries;
mod index;
mod members;
mod reader;
mod sections;
mod walk;

pub use change::{Change, Extent, report};
pub use corpus::Corpus;
pub use reader::read;
pub use sections::Sections;
pub use walk::Walk;
