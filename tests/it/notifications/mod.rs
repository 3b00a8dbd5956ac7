//! Events, and their delivery.

pub mod receiver;
