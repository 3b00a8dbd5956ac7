//! The journal: one SQLite file that holds every run, its plan, steps, packages and events.

mod actions;
mod attempts;
mod changes;
mod contents;
mod database;
mod mentions;
pub mod outbox;
mod projects;
mod releases;
mod reports;
mod requests;
mod runs;
mod steps;
mod stored;

pub use actions::{ActionRecord, ActionState};
pub use changes::{Released, Sought};
pub use database::Journal;
pub use requests::Request;
pub use runs::Document;
