//! Drafts a config from a clone of a library, for `debwright init`.
//!
//! Everything here is a heuristic on the text of tracked files and tags. None of the library's code
//! is run. When a value cannot be determined, the draft adds a to-do item for the user.
//!
//! [`Draft::of`] writes the config table by table, and gets its facts from the other modules:
//!
//! - [`build`] detects the build system. [`cmake`], [`meson`], [`autotools`] or [`make`] then reads
//!   the build files into a [`facts::BuildFacts`].
//! - [`debian`] reads a `debian/` directory, which takes the place of all that.
//! - [`limits`] refuses build files that are too large or too deeply nested.
//! - [`toolchain`] finds the host's compilers and GPU libraries that the build needs.
//! - [`number`] finds the header with the build number, and [`base`] finds the base version.
//! - [`about`] finds the description, the homepage and the licence.
//! - [`names`] finds the library's names, and separates its own files from third-party code.

mod about;
mod autotools;
mod base;
mod build;
mod cmake;
mod cmake_syntax;
mod debian;
mod draft;
mod facts;
mod limits;
mod make;
mod meson;
mod module;
mod names;
mod number;
#[cfg(test)]
mod tests;
mod toolchain;

pub use draft::Draft;

/// Runs the parsers of every kind of file, without using the host's packages or the network.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_all(clone: &debwright_git::LocalClone) -> Vec<anyhow::Result<()>> {
    let top = std::path::Path::new("");
    let names = names::Names::of(clone, top);
    about::summary(clone, top);
    about::homepage(clone, top);
    base::find(clone, top, &names);
    number::find(clone);
    vec![
        autotools::read(clone, top).map(drop),
        cmake::read(clone, top).map(drop),
        debian::DebianDirectory::read(clone).map(drop),
        make::read(clone, top, &names).map(drop),
        meson::read(clone, top).map(drop),
    ]
}
