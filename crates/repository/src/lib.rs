//! The signed APT repository: a static tree that describes itself.
//!
//! A channel's `InRelease` names its indexes and its catalog by hash, so the one rename that
//! replaces it is the whole change. [`Repository`] reads it, and [`Writer`] changes it.

#![allow(clippy::disallowed_types, reason = "the APT writer knows Debian's types")]

mod ahead;
mod bucket;
mod catalog;
mod change;
mod channel_list;
mod client_view;
mod head;
mod health;
mod incoming;
mod installs;
mod keyring;
mod keys;
mod listing;
mod location;
mod losses;
mod mirror;
mod pool;
mod repositories;
mod repository;
mod restore;
mod retention;
mod s3;
mod settings;
mod signers;
mod solver;
mod stanza;
mod suite;
mod transaction;
mod verify;
mod writer;

pub use channel_list::NAME as CHANNEL_LIST;
pub use client_view::{ClientView, Controls, Package, architectures};
pub use health::Health;
pub use incoming::publications_of;
pub use installs::{Cause, Installs, Unmet, are_related};
pub use listing::{Listing, Publication, PublicationStatus, Release, current_releases};
pub use mirror::refuse_outdated;
pub use pool::Refused;
pub use repositories::Repositories;
pub use repository::{ClientSetup, Repository};
pub use restore::Restored;
pub use s3::{SyncMode, try_bucket};
pub use settings::Settings;
pub use solver::is_there as has_solver;
pub use verify::Verdict;
pub use writer::{Added, Pruned, Writer};
