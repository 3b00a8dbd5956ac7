//! The caller's end of the daemon's socket.

use std::io::{BufReader, ErrorKind};
use std::net::Shutdown;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use debwright_base::stop::{POLL, Stop};
use debwright_base::users;
use debwright_model::config::{Config, SERVICE_ACCOUNT};

use super::console::Console;
use crate::commands::protocol::{self, Reply, Request, receive, receive_file, send, send_file};
use crate::commands::{Answer, Command};

const LOST: &str = "lost the daemon; `debwright status` shows how far it got. If debwright was upgraded, restart the daemon";

/// Has the daemon run the command. `None` if no daemon runs.
pub fn forward(
    config: &Config,
    command: &mut Command,
    console: &Console,
) -> Result<Option<Answer>> {
    let path = config.state.socket();
    let stream = match protocol::connect(&path) {
        Ok(stream) => stream,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "you may not use the daemon's socket {}; use sudo, or join the group {SERVICE_ACCOUNT} and log in again",
            path.display()
        ),
        Err(_) => return Ok(None),
    };
    // The daemon puts its own paths in the place of ours.
    let inputs: Vec<_> = command.input_files().iter_mut().map(std::mem::take).collect();
    let out = command
        .output_directory()
        .map(|directory| std::path::absolute(std::mem::take(directory)))
        .transpose()?;
    let (config_digest, caller) = (config.digest.clone(), users::caller());
    send(&stream, &Request { command, config: config.path.clone(), config_digest, caller })?;

    let (stop, ended) = (Stop::on_signals()?, AtomicBool::new(false));
    let mut reader = BufReader::new(&stream);
    let mut converse = || loop {
        match receive(&mut reader, u64::MAX).context(LOST)? {
            Reply::Progress(progress) => console.progress(progress),
            Reply::SendFiles => inputs.iter().try_for_each(|path| send_file(&stream, path))?,
            Reply::File(within) => {
                let directory =
                    out.as_ref().context("the daemon sent a file that nobody asked for")?;
                let within = within.as_deref().and_then(|name| Path::new(name).file_name());
                receive_file(
                    &mut reader,
                    &within.map_or(directory.clone(), |it| directory.join(it)),
                )?;
            }
            Reply::Answer(answer) => return Ok(*answer),
            Reply::Error(diagnostic) => bail!(diagnostic),
        }
    };
    let mut answer = std::thread::scope(|scope| {
        // On Ctrl-C we hang up our half, and go on listening to how the command ends.
        let watcher = scope.spawn(|| {
            while !ended.load(Ordering::SeqCst) && stop.check().is_ok() {
                std::thread::park_timeout(POLL);
            }
            let _ = stream.shutdown(Shutdown::Write);
        });
        let answer = converse();
        ended.store(true, Ordering::SeqCst);
        watcher.thread().unpark();
        answer
    })?;
    if let (Answer::Built(report), Some(out)) = (&mut answer, out) {
        for target in &mut report.targets {
            for package in &mut target.packages {
                let here =
                    target.name.within(&out).join(package.path.file_name().unwrap_or_default());
                for listed in report.packages.iter_mut().filter(|it| it.path == package.path) {
                    listed.path = here.clone();
                }
                package.path = here;
            }
        }
    }
    Ok(Some(answer))
}
