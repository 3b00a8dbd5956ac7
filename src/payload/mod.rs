//! A staging tree, knowing no package format: its files, its ELF code, its public libraries, and
//! what belongs together.

pub mod arch;
pub mod belonging;
pub mod elf;
pub mod libraries;
pub mod linker;
pub mod scan;
pub mod tree;
