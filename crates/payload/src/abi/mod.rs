//! The binary interface of a release: its exported symbols, their types, and what its headers
//! define.
//!
//! [`exports`] compares symbol tables. For everything else, [`dwarf`] reads debug info into a
//! [`Corpus`]. That is done for each library, and for the [`Headers`], which the job compiles for
//! this purpose. Together they make up a release's [`Description`], which is stored. [`compare`]
//! finds the changes between two descriptions that break programs.
//!
//! libabigail is not used. Its tools understand neither reserved bits nor macros, and take longer
//! on a C++ library than all the rest of the release.

pub mod compare;
mod corpus;
mod description;
pub mod dwarf;
pub mod exports;

pub use corpus::Corpus;
pub use description::{
    Attempt, Constant, ConstantKind, Description, Header, HeaderInputs, Headers, Language,
};
