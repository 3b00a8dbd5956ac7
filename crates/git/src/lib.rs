//! All of debwright's access to git repositories.
//!
//! debwright keeps a [`Mirror`] of each upstream repository: a bare, disposable copy in the state
//! directory. A [`Remote`] pairs a mirror with its URL. A release uses them in this order:
//!
//! 1. [`Remote::fetch`] updates the mirror.
//! 2. The methods of [`Mirror`] read files, tags and history, and write the bump commit and the
//!    tag object. None of them needs a work tree.
//! 3. [`Remote::check_out`] makes a self-contained checkout for the build, with submodules and
//!    Git LFS content.
//! 4. [`Remote::push_commit`] and [`Remote::push_tag`] use `--force-with-lease`, so that they
//!    never overwrite someone else's work.
//!
//! The `git` program contacts servers and writes work trees, because it honours the operator's SSH
//! config, credential helpers and proxies. The git2 library reads and writes the mirrors' objects.
//!
//! [`LocalClone`] is separate from the rest: it inspects a user's own clone for `debwright init`.

#![warn(unreachable_pub)]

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
pub use rules::PushPrediction;
pub use write::Author;
