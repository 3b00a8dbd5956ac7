//! The journal: one SQLite file that holds every run, its plan, steps, packages and events.

mod attempts;
mod database;
pub mod outbox;
mod projects;
mod reports;
mod requests;
mod runs;
mod steps;
mod stored;

pub use database::Journal;
pub use requests::Request;
pub use runs::Document;
