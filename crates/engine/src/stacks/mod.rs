//! Stacks: projects that are built against each other.

pub mod abi_breaks;
pub mod batch;
pub mod cascade;
pub mod dependants;
pub mod dependencies;
pub mod examination;
pub mod examined;
pub mod groups;
pub mod held;
pub mod lock;
pub mod rebuilds;
pub mod scheduler;
