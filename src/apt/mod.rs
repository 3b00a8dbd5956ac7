//! The signed APT repository: a static tree that describes itself.
//!
//! A channel's `InRelease` names its indexes and its catalog by hash, so the one rename that
//! replaces it is the whole change. [`Repository`] reads it, and [`Writer`] changes it.

mod catalog;
mod change;
mod head;
mod health;
mod incoming;
mod keyring;
mod keys;
mod listing;
mod losses;
mod pool;
mod repositories;
mod repository;
mod round;
mod settings;
mod signers;
mod stanza;
mod suite;
mod verify;
mod writer;

pub use health::Health;
pub use listing::{Listing, Offer, Release, Standing};
pub use pool::Refused;
pub use repositories::Repositories;
pub use repository::{ClientSetup, Repository};
pub use settings::Settings;
pub use verify::Verdict;
pub use writer::{Added, Pruned, Writer};
