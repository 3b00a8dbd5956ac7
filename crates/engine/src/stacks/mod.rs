//! Stacks, which are sets of projects that are built against each other.
//!
//! - Building: [`dependencies`] picks the packages that a project is built against. After a
//!   release, [`cascade`] requests releases of the dependants. [`scheduler`] orders those releases,
//!   and [`batch`] implements `release --all`.
//! - Changing a channel: under the stack's [`lock`], [`examination`] finds out what a change would
//!   break. It retests the [`dependants`], and returns the result that [`impact`] defines.
//! - ABI breaks: [`abi_breaks`] works out the Breaks relations. The release is then [`held`] while
//!   [`rebuilds`] releases its dependants, and [`groups`] collects the releases that have to be
//!   published together.

pub mod abi_breaks;
pub mod batch;
pub(crate) mod cascade;
pub mod dependants;
pub mod dependencies;
pub mod examination;
pub mod groups;
pub mod held;
pub(crate) mod impact;
pub mod lock;
pub mod rebuilds;
pub mod scheduler;
