//! Switches to the user who owns the state directory.

use std::env;
use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs::create_dir;
use debwright_base::users::user_name;
use debwright_engine::session::Progress;
use debwright_model::config::{Config, SERVICE_ACCOUNT, SYSTEM_CONFIG};
use nix::unistd::{Gid, Uid, User, chown, initgroups, setgid, setgroups, setuid};

use super::console::Console;

/// Makes sure that every file this process writes belongs to the owner of the state directory.
///
/// If the process runs as root, it switches to that user. Any other user gets an error. Call this
/// before any thread starts, because it changes the environment.
pub fn become_owner(config: &Config, console: &Console) -> Result<()> {
    let state = config.state.path();
    let caller = Uid::effective();
    if caller.is_root()
        && !state.exists()
        && config.path == Path::new(SYSTEM_CONFIG)
        && let Some(service) = User::from_name(SERVICE_ACCOUNT)?
    {
        create_dir(state, 0o755)?;
        chown(state, Some(service.uid), Some(service.gid))?;
    }

    let Ok(metadata) = state.metadata() else { return Ok(()) };
    let owner = Uid::from_raw(metadata.uid());
    if owner == caller {
        return Ok(());
    }
    let name = user_name(owner);
    if !caller.is_root() {
        let message =
            format!("{} belongs to {name}, and no daemon is running there", state.display());
        let hint = "start the service, run this command with sudo, or use a config with a \
                    state_dir of your own";
        bail!(Diagnostic::new(message).hint(hint));
    }

    let user = User::from_uid(owner)?;
    let group = user.as_ref().map_or(Gid::from_raw(metadata.gid()), |user| user.gid);
    let groups = match &user {
        Some(user) => initgroups(&CString::new(user.name.as_str())?, group),
        None => setgroups(&[group]),
    };
    groups
        .and_then(|()| setgid(group))
        .and_then(|()| setuid(owner))
        .with_context(|| format!("cannot become {name}"))?;

    // SAFETY: no other thread is running yet.
    unsafe {
        env::set_var("SUDO_USER", env::var("SUDO_USER").unwrap_or_else(|_| user_name(caller)));
        env::set_var("HOME", user.as_ref().map_or(state, |user| &user.dir));
        env::set_var("USER", &name);
        for root_only in ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "SSH_AUTH_SOCK"] {
            env::remove_var(root_only);
        }
        // Reading the config has initialised libgit2, which has cached root's home directory. The
        // new user cannot read that directory.
        for level in [git2::ConfigLevel::Global, git2::ConfigLevel::XDG] {
            git2::opts::reset_search_path(level)?;
        }
    }
    console.progress(Progress::Note(format!("acting as {name}, who owns {}", state.display())));
    Ok(())
}
