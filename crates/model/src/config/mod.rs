//! The config file, parsed into validated types. Each table has a module of its own.
//!
//! The manual's config reference is generated from the doc comments of the tables and their keys.
//! Write those comments for users, in Markdown and without links. End each key's comment with a
//! paragraph that is either `Default: ...` or `Required.`. Notes for programmers go into `//`
//! comments.

pub mod apt;
pub mod build;
pub mod channel;
pub mod commit;
pub mod distribution;
mod executor;
mod file;
pub mod http;
mod load;
mod maintenance;
mod needs;
pub mod notify;
pub mod package;
mod problems;
mod project;
mod projects;
mod recipe;
pub mod repository_url;
pub mod root;
pub mod s3;
mod secret;
pub mod series;
pub mod source;
mod state;
mod target;
mod unknown;
mod unreviewed;
pub mod values;
pub mod verify;

pub use executor::Executor;
pub use file::Config;
pub use load::locate;
pub use project::Project;
pub use recipe::{Recipe, Tables};
pub use secret::SecretSource;
pub use state::{SERVICE_ACCOUNT, SYSTEM_CONFIG, StateDir};
pub use target::Target;
