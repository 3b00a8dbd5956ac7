//! Helpers that need only a directory. The program's tests in `tests/it/repository` include this
//! module too.

pub mod apt_client;
pub mod files;
pub mod gnupg;
