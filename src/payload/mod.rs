//! A staging tree, knowing no package format: its files, its ELF code, its public libraries, and
//! what belongs together.

pub mod belonging;
pub mod bundled;
pub mod cmake;
pub mod elf;
pub mod layout;
pub mod libraries;
pub mod linker;
pub mod mend;
pub mod pkgconfig;
pub mod python;
pub mod references;
pub mod run_path;
pub mod scan;
pub mod toolkit;
pub mod tree;
