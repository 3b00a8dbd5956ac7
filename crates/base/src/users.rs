//! User names and the host name.

use nix::unistd::{Uid, User};

/// Returns the user's login name, or `uid N` if the user is unknown.
pub fn user_name(uid: Uid) -> String {
    User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
}

/// Returns the name of the user who started this process. Under sudo, this is the invoking user.
pub fn caller() -> String {
    std::env::var("SUDO_USER").unwrap_or_else(|_| user_name(Uid::current()))
}

pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().display().to_string()
}
