//! The config file, parsed into types that cannot be wrong. Each table has a file of its own.

pub mod apt;
pub mod build;
pub mod commit;
mod file;
pub mod http;
mod load;
pub mod notify;
pub mod package;
mod project;
pub mod root;
pub mod source;
mod state;
pub mod values;
pub mod verify;

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

use crate::base::error::Usage;
pub use file::Config;
pub use load::locate;
pub use project::{Project, Recipe};
pub use state::{SERVICE_ACCOUNT, SYSTEM_CONFIG, StateDir};
