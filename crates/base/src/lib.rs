//! Plumbing that knows nothing of releases: files, processes, secrets, errors, HTTP, fault points.

pub mod clock;
pub mod duplex;
pub mod error;
pub mod fault;
pub mod fs;
pub mod http;
pub mod lock;
mod macros;
pub mod memory;
pub mod parallel;
pub mod process;
pub mod repo_path;
pub mod secret;
pub mod standard_webhooks;
pub mod stop;
pub mod text;
pub mod users;
