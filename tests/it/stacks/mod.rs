//! Projects that need each other, and series that install side by side.

mod breaks;
mod building;
mod config;
mod diamond;
pub mod fixture;
mod guard;
mod moves;
pub mod search;
mod series;
mod waves;
