//! The control socket. Its file mode decides who may use it.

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
use crate::commands::protocol::shortened;

pub(super) fn listen(state: &StateDir) -> Result<tokio::net::UnixListener> {
    // Any other group may be one that strangers share.
    let shared =
        Group::from_gid(Gid::effective())?.is_some_and(|group| group.name == SERVICE_ACCOUNT);
    // It is made in a private directory, so nobody can connect before its mode is set.
    let private = state.lock("socket");
    let attempt = || {
        let _ = fs::remove_file(&private);
        let listener = shortened(&private, |path| UnixListener::bind(path))?;
        fs::set_permissions(&private, Permissions::from_mode(if shared { 0o660 } else { 0o600 }))?;
        fs::rename(&private, state.socket())?;
        listener.set_nonblocking(true)?;
        tokio::net::UnixListener::from_std(listener)
    };
    attempt().with_context(|| format!("cannot listen on {}", state.socket().display()))
}

pub(super) async fn accept(daemon: Arc<Daemon>, listener: tokio::net::UnixListener) {
    loop {
        let accepted =
            listener.accept().await.map_err(anyhow::Error::from).and_then(|(stream, _)| {
                let stream = stream.into_std()?;
                stream.set_nonblocking(false)?;
                daemon.spawn(move |daemon, stop| {
                    if let Err(error) = requests::serve(daemon, stream, stop) {
                        tracing::info!("a call over the socket broke off: {}", describe(&error));
                    }
                })
            });
        if let Err(error) = accepted {
            tracing::warn!("cannot take a call over the socket: {}", describe(&error));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
