//! Projects that need each other, and series that install side by side.

mod building;
mod config;
mod diamond;
pub mod fixture;
mod moves;
mod series;
mod waves;
