//! The names of this machine's users.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use nix::unistd::{Gid, Uid, User, initgroups, setgid, setgroups, setuid};

use crate::cli::console::{Console, Frame};
use crate::config::{Config, SERVICE_ACCOUNT, SYSTEM_CONFIG};
use crate::release::Progress;

pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}

/// Who started this process, also through sudo.
pub fn caller() -> String {
    std::env::var("SUDO_USER").unwrap_or_else(|_| user_name(Uid::current()))
}
