//! Sends a command to the daemon, and receives its progress, files and answer.

use std::io::{BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, thread};

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::fs::sync_file_system;
use debwright_base::stop::{POLL, Stop};
use debwright_base::users;
use debwright_model::Report;
use debwright_model::config::{Config, SERVICE_ACCOUNT};

use super::console::Console;
use crate::commands::protocol::{self, Reply, Request, receive, receive_file, send, send_file};
use crate::commands::{Answer, Command, RepoAnswer};

/// Runs the command in the daemon. Returns `None`, with the command unchanged, if none is running.
pub fn forward(
    config: &Config,
    command: &mut Command,
    console: &Console,
) -> Result<Option<Answer>> {
    let socket = config.state.socket();
    let stream = match protocol::connect(&socket) {
        Ok(stream) => stream,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let message = format!("you may not use the daemon's socket {}", socket.display());
            let hint = format!("use sudo, or join the group {SERVICE_ACCOUNT} and log in again");
            bail!(Diagnostic::new(message).hint(hint));
        }
        Err(_) => return Ok(None),
    };

    // Take the caller's paths out of the command. The daemon fills in paths of its own.
    let inputs: Vec<_> = command.input_files().iter_mut().map(mem::take).collect();
    let out = match command.output_directory() {
        Some(directory) => Some(std::path::absolute(mem::take(directory))?),
        None => None,
    };
    let request = Request {
        command,
        config: config.path.clone(),
        config_digest: config.digest.clone(),
        caller: users::caller(),
    };
    send(&stream, &request)?;

    let stop = Stop::on_signals()?;
    let has_ended = AtomicBool::new(false);
    let mut answer = thread::scope(|scope| {
        // On Ctrl-C, close only the sending half of the socket. That stops the command, and the
        // daemon can still report how the command has ended.
        let watcher = scope.spawn(|| {
            while !has_ended.load(Ordering::SeqCst) && stop.check().is_ok() {
                thread::park_timeout(POLL);
            }
            let _ = stream.shutdown(Shutdown::Write);
        });
        let answer = receive_answer(&stream, &inputs, out.as_deref(), console);
        has_ended.store(true, Ordering::SeqCst);
        watcher.thread().unpark();
        answer
    })?;

    match (&mut answer, out) {
        (Answer::Built(report), Some(out)) => relocate_packages(report, &out),
        (Answer::Repo { done: RepoAnswer::Exported { directory, .. }, .. }, Some(out)) => {
            sync_file_system(&out)?;
            *directory = out;
        }
        _ => {}
    }
    Ok(Some(answer))
}

/// Handles the daemon's replies until it sends an answer or an error.
fn receive_answer(
    stream: &UnixStream,
    inputs: &[PathBuf],
    out: Option<&Path>,
    console: &Console,
) -> Result<Answer> {
    let mut reader = BufReader::new(stream);
    loop {
        let reply = receive(&mut reader, u64::MAX)
            .context("lost the connection to the daemon")
            .hint("`debwright status` shows how far the command got")
            .hint("if debwright was upgraded, restart the daemon")?;
        match reply {
            Reply::Progress(progress) => console.progress(progress),
            Reply::SendFiles => {
                for path in inputs {
                    send_file(stream, path)?;
                }
            }
            Reply::File(subdirectory) => {
                let is_inside =
                    subdirectory.components().all(|part| matches!(part, Component::Normal(_)));
                match out {
                    Some(out) if is_inside => receive_file(&mut reader, &out.join(subdirectory))?,
                    _ => bail!("the daemon sent an unexpected file"),
                };
            }
            Reply::Answer(answer) => return Ok(*answer),
            Reply::Error(diagnostic) => bail!(diagnostic),
        }
    }
}

/// Replaces the daemon's package paths in the report with the paths of the copies in `out`.
fn relocate_packages(report: &mut Report, out: &Path) {
    for target in &mut report.targets {
        for package in &mut target.packages {
            let file_name = package.path.file_name().unwrap_or_default();
            let local_path = target.name.subdirectory_of(out).join(file_name);
            for listed in report.packages.iter_mut().filter(|listed| listed.path == package.path) {
                listed.path = local_path.clone();
            }
            package.path = local_path;
        }
    }
}
