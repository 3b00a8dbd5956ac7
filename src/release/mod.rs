//! A release: its steps and their runner.

pub mod channels;
mod progress;

pub use progress::{Progress, Session};
