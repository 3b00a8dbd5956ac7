//! Git. The `git` program talks to servers and writes work trees, because it honours the operator's
//! SSH config, credential helpers and proxies; git2 reads and writes objects in our own mirrors.

mod aside;
mod checkout;
mod clone;
mod history;
mod local;
mod login;
mod mirror;
mod program;
mod remote;
mod review;
mod revision;
mod rules;
pub mod signing;
mod submodules;
mod write;

pub use aside::{Store, aside_branch};
pub use checkout::Snapshot;
pub use clone::{LocalClone, signing_settings};
pub use git2::Oid;
pub use history::{CommitInfo, Since, trailer};
pub use mirror::{Damaged, Mirror};
pub use program::plain_git;
pub use remote::{Pushed, Remote};
pub use revision::Revision;
pub use rules::Outlook;
pub use write::Author;
