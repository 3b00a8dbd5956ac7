//! Analyses and corrects the files that a build has installed, independently of any package format.
//!
//! A build installs into a staging tree (`$DESTDIR`). Packaging then uses this crate as follows:
//!
//! 1. [`scan`] reads the staging tree into a [`tree::Tree`], which maps each path to an entry. File
//!    contents stay on disk, and [`elf`] reads the metadata of compiled code.
//! 2. [`layout`] and [`python`] move entries to the directories that a system searches.
//! 3. [`libraries`] finds the public shared libraries and repairs their links. [`bundled`] picks
//!    out copies of third-party libraries, and [`linker`] checks RUNPATHs.
//! 4. [`relocate`] and [`run_path`] correct the paths in pkg-config, CMake and similar files.
//! 5. [`groups`] decides which files go together, with the help of [`references`].
//!
//! These steps change only the `Tree`, never the staged files. The `debwright-deb` crate turns the
//! result into packages.
//!
//! [`abi`] compares the symbols and types of two versions of a library for the ABI gate.
//! [`pkgconfig`], [`cmake`] and [`toolkit`] describe the conventions of other tools.

#![warn(unreachable_pub)]

pub mod abi;
pub mod bundled;
pub mod cmake;
pub mod dkms;
pub mod elf;
pub mod groups;
pub mod layout;
pub mod libraries;
pub mod linker;
pub mod opened;
pub mod parts;
pub mod pkgconfig;
pub mod python;
pub mod python_imports;
pub mod references;
pub mod relocate;
pub mod run_path;
pub mod scan;
pub mod toolkit;
pub mod tree;
