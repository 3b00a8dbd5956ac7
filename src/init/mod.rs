//! Reads a library's clone, and drafts its config. It runs none of the library's code.

mod about;
mod autotools;
mod base;
mod build;
mod cmake;
mod cmake_syntax;
mod draft;
mod make;
mod meson;
mod names;
mod number;
mod reading;
mod toolchain;

pub use draft::Draft;
