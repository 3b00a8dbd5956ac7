//! A staging tree, knowing no package format: its files, its ELF code, its public libraries, and
//! what belongs together.

pub mod abi;
pub mod belonging;
pub mod bundled;
pub mod cmake;
pub mod elf;
pub mod layout;
pub mod libraries;
pub mod linker;
pub mod pkgconfig;
pub mod python;
pub mod references;
pub mod relocate;
pub mod run_path;
pub mod scan;
pub mod toolkit;
pub mod tree;
