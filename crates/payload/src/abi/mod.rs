//! The binary interface of a shared library: its exported symbols and their types.

pub mod exports;
pub mod types;
