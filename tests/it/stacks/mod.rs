//! Projects that depend on each other, and series that install side by side.

mod abi_breaks;
mod batches;
mod building;
mod channel_operations;
mod consistency;
mod diamond;
pub mod fixture;
pub mod search;
mod series;
