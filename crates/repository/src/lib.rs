//! Reads and writes debwright's signed APT repositories.
//!
//! A repository is a static directory tree. `pool/` contains the package files, whose bytes never
//! change. Each channel is an APT suite in `dists/<channel>/`, with three kinds of files:
//!
//! - the `Packages` indexes, which apt reads;
//! - the *catalog*, `catalog.json`, which records the published and the withdrawn releases;
//! - the *head*, `InRelease`, which is signed and lists the other two by hash.
//!
//! A change writes the pool files first, then the indexes and the catalog under their hashes, and
//! replaces the head last. That rename commits the change, so a crash leaves either the old channel
//! or the new channel, and readers need no lock. The tree describes itself without any database.
//!
//! The *top-level* repository is in `apt.dir`, and each distribution has its own repository in a
//! subdirectory. [`Repository`] reads one repository, and [`Repositories`] reads all of them as a
//! whole. [`Writer`] makes every change, under one lock, and copies the result to a bucket or a
//! mirror. [`InstallabilityCheck`] checks that a change leaves the current releases installable,
//! and [`Health`] reports problems such as lost files and expiring keys.

#![warn(unreachable_pub)]
#![allow(clippy::disallowed_types, reason = "the APT writer knows Debian's types")]

mod ahead;
mod bucket;
mod catalog;
mod change;
mod channel_list;
mod client_view;
mod export;
mod head;
mod health;
mod history;
mod incoming;
mod installability;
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
mod snapshots;
mod solver;
mod stanza;
mod suite;
mod transaction;
mod verify;
mod writer;

pub use channel_list::NAME as CHANNEL_LIST;
pub use client_view::{ClientView, Controls, Package, architectures};
pub use export::{Exported, check_export_directory};
pub use health::Health;
pub use incoming::publications_of;
pub use installability::{Cause, InstallabilityCheck, Uninstallable, are_related};
pub use listing::{Listing, Publication, PublicationStatus, Release, current_releases};
pub use mirror::check_mirror_not_ahead;
pub use pool::Refused;
pub use repositories::Repositories;
pub use repository::{ClientSetup, Repository};
pub use restore::Restored;
pub use s3::{SyncMode, check_bucket};
pub use settings::Settings;
pub use snapshots::Snapshot;
pub use solver::is_available as has_solver;
pub use verify::VerifyReport;
pub use writer::{Added, Pruned, Writer};
