//! Signatures: OpenPGP for the repository, and OpenPGP or SSH for commits and tags.

mod commits;
pub mod openpgp;

pub use commits::for_git;
