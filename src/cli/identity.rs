//! Who is calling, and as whom the state directory must be used.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use debwright_base::users::user_name;
use debwright_engine::session::Progress;
use debwright_model::config::{Config, SERVICE_ACCOUNT, SYSTEM_CONFIG};
use nix::unistd::{Gid, Uid, User, initgroups, setgid, setgroups, setuid};

use super::console::{Console, Frame};

/// Makes sure that all we write belongs to the state directory's owner: root becomes that user, and
/// anyone else is refused. Call it before any thread starts.
pub fn become_owner(config: &Config, console: &Console) -> Result<()> {
    let (state, me) = (config.state.path(), Uid::effective());
    if me.is_root()
        && !state.exists()
        && config.path == Path::new(SYSTEM_CONFIG)
        && let Some(service) = User::from_name(SERVICE_ACCOUNT)?
    {
        debwright_base::fs::create_dir(state, 0o755)?;
        nix::unistd::chown(state, Some(service.uid), Some(service.gid))?;
    }
    let Some(metadata) = state.metadata().ok().filter(|metadata| metadata.uid() != me.as_raw())
    else {
        return Ok(());
    };
    let owner = Uid::from_raw(metadata.uid());
    let name = user_name(owner);
    if !me.is_root() {
        bail!(
            "{} belongs to {name}, and no daemon runs there. Start the service, run this with sudo, or use a config with a state_dir of your own",
            state.display()
        );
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
    // SAFETY: no other thread runs yet.
    unsafe {
        std::env::set_var(
            "SUDO_USER",
            std::env::var("SUDO_USER").unwrap_or_else(|_| user_name(me)),
        );
        std::env::set_var("HOME", user.as_ref().map_or(state, |user| &user.dir));
        std::env::set_var("USER", &name);
        for root_only in ["XDG_CONFIG_HOME", "XDG_CACHE_HOME", "SSH_AUTH_SOCK"] {
            std::env::remove_var(root_only);
        }
        // Reading the config has started libgit2, which noted root's home and would fail on it.
        for level in [git2::ConfigLevel::Global, git2::ConfigLevel::XDG] {
            git2::opts::reset_search_path(level)?;
        }
    }
    console.send(Frame::Progress(Progress::Note(format!(
        "acting as {name}, who owns {}",
        state.display()
    ))));
    Ok(())
}
