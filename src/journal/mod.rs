//! The journal: one SQLite file that holds every run, its plan, steps, packages and events.

mod database;
pub mod outbox;
mod projects;
mod requests;
mod runs;
mod steps;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

use crate::base::fs::Lock;
use crate::base::stop::Stop;
use crate::config::StateDir;
pub use database::Journal;
pub use requests::Request;
pub use runs::Document;
