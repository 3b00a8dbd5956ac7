//! Whole drivers: a project's own packaging, kernel modules, and watching what has shipped.

mod cpack;
mod debian;
mod module;
mod recheck;
