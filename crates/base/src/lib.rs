//! The operating-system plumbing that all other debwright crates share.
//!
//! This crate knows nothing about releases, packages or the config. Its main parts are:
//!
//! - [`error`]: errors as data, with a kind, a message and hints. Read this module first.
//! - [`stop`]: cooperative cancellation. Code that can block for long checks a [`stop::Stop`].
//! - [`process`] and [`duplex`]: child processes that cannot prompt, hang or outlive debwright.
//! - [`fs`] and [`lock`]: atomic and durable writes, bounded reads, and file locks.
//! - [`secret`] and [`text`]: redacting secrets, and making untrusted text safe to display.
//! - [`parallel`] and [`memory`]: running work on as many threads as the machine can support.
//! - [`http`] and [`standard_webhooks`]: the HTTP client, and webhook signatures.
//! - [`fault`]: named points at which a test can kill the program, to check crash recovery.
//!
//! The macros [`checked_string!`] and [`choice!`] define types that validate themselves when they
//! are parsed. All code in this crate is blocking, and uses threads for concurrency.

#![warn(unreachable_pub)]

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
