//! The control socket, through which the CLI sends commands. Its file mode decides who may use it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::error::describe;
use debwright_model::config::{SERVICE_ACCOUNT, StateDir};
use nix::unistd::{Gid, Group};

use super::requests;
use super::state::Daemon;
use crate::commands::protocol::with_short_path;

/// Creates the socket. Its group may use it only if that is the service account's group.
pub(super) fn listen(state: &StateDir) -> Result<tokio::net::UnixListener> {
    // Any other group may include unrelated users.
    let is_service_group =
        Group::from_gid(Gid::effective())?.is_some_and(|group| group.name == SERVICE_ACCOUNT);
    let mode = if is_service_group { 0o660 } else { 0o600 };

    // The socket is created in a private directory, so nobody can connect before its mode is set.
    let private_path = state.lock("socket");
    let create = || {
        let _ = fs::remove_file(&private_path);
        let listener = with_short_path(&private_path, |path| UnixListener::bind(path))?;
        fs::set_permissions(&private_path, Permissions::from_mode(mode))?;
        fs::rename(&private_path, state.socket())?;
        listener.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(listener)
    };
    create().with_context(|| format!("cannot listen on {}", state.socket().display()))
}

/// Accepts connections for ever, and serves each on a thread of its own.
pub(super) async fn accept(daemon: Arc<Daemon>, listener: tokio::net::UnixListener) {
    loop {
        if let Err(error) = accept_next(&daemon, &listener).await {
            tracing::warn!("cannot accept a connection to the socket: {}", describe(&error));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn accept_next(daemon: &Arc<Daemon>, listener: &tokio::net::UnixListener) -> Result<()> {
    let (stream, _) = listener.accept().await?;
    let stream = stream.into_std()?;
    stream.set_nonblocking(false)?;
    daemon.spawn(move |daemon, stop| {
        if let Err(error) = requests::serve(daemon, stream, stop) {
            tracing::info!("a connection to the socket broke off: {}", describe(&error));
        }
    })
}
