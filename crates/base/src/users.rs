//! The names of this machine's users.

use nix::unistd::{Uid, User};

pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}

/// Who started this process, also through sudo.
pub fn caller() -> String {
    std::env::var("SUDO_USER").unwrap_or_else(|_| user_name(Uid::current()))
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().display().to_string()
}
