//! Runs what people ask for: commands from the control socket, and operators' actions from HTTP.

use std::io::{BufRead, BufReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::{Stop, Stopped};
use debwright_base::{fs, users};
use debwright_engine::session::{Progress, Session};
use debwright_model::config::Config;
use itertools::Itertools;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use walkdir::WalkDir;

use super::state::{Daemon, locked};
use crate::commands::protocol::{
    MAX_REQUEST, Reply, Request, receive, receive_file, send, send_file,
};
use crate::commands::{self, Answer, Command};
use crate::web::SessionWork;

/// Serves one connection to the control socket: reads a command, runs it and sends the reply.
pub fn serve(daemon: &Arc<Daemon>, stream: UnixStream, stop: &Stop) -> Result<()> {
    let peer = getsockopt(&stream, sockopt::PeerCredentials)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut reader = BufReader::new(&stream);

    let answer = receive(&mut reader, MAX_REQUEST).and_then(|mut request: Request| {
        // Only root may name another caller.
        if peer.uid() != 0 {
            request.caller = users::user_name(peer.uid().into());
        }
        let may_end_a_run = request.command.sends_events();
        let invocation = Invocation { daemon, stream: &stream, write_lock: Mutex::default(), stop };
        let answer = invocation.run(request, &mut reader);
        if may_end_a_run {
            queue_follow_ups(daemon);
        }
        answer
    });
    daemon.wake_dispatcher();

    let reply = match answer {
        Ok(answer) => Reply::Answer(Box::new(answer)),
        Err(error) => Reply::Error(Diagnostic::of(&error)),
    };
    send(&stream, &reply)
}

/// Starts an operator's work on a thread of its own and returns at once. Unlike a command from the
/// socket, the work continues when its caller disconnects.
pub fn spawn_for_http(daemon: &Arc<Daemon>, caller: String, work: SessionWork) -> Result<()> {
    daemon.spawn(move |daemon, stop| {
        let config = daemon.config();
        let observer = daemon.observer(&caller);
        work(Session {
            config: &config,
            latest: &|| Some(daemon.config()),
            stop,
            caller: &caller,
            progress: &|progress| observer.observe(&progress),
        });
        queue_follow_ups(daemon);
        daemon.wake_dispatcher();
    })
}

fn queue_follow_ups(daemon: &Arc<Daemon>) {
    if let Err(error) = daemon.queue_follow_ups() {
        tracing::error!("cannot look for waiting requests: {}", describe(&error));
    }
}

/// One command that has arrived over the control socket.
struct Invocation<'a> {
    daemon: &'a Daemon,
    stream: &'a UnixStream,
    /// Serialises writes, because progress may come from several threads.
    write_lock: Mutex<()>,
    stop: &'a Stop,
}

impl Invocation<'_> {
    fn run(&self, request: Request, reader: &mut impl BufRead) -> Result<Answer> {
        let config = self.config_for(&request)?;
        let Request { mut command, caller, .. } = request;

        // The daemon does not open the caller's paths, so files travel over the socket.
        let returns_files = command.output_directory().is_some();
        let mut scratch = None;
        if returns_files || !command.input_files().is_empty() {
            fs::create_dir(&config.state.transfers(), 0o700)?;
            let directory = scratch.insert(tempfile::tempdir_in(config.state.transfers())?).path();
            send(self.stream, &Reply::SendFiles)?;
            for (index, path) in command.input_files().iter_mut().enumerate() {
                *path = receive_file(reader, &directory.join(index.to_string()))?;
            }
            if let Some(output) = command.output_directory() {
                *output = directory.to_owned();
            }
        }

        self.stream.set_read_timeout(None)?;
        let observer = self.daemon.observer(&caller);
        let progress = |progress| {
            observer.observe(&progress);
            self.send_progress(progress);
        };
        let answer = std::thread::scope(|scope| {
            // The read returns when the caller hangs up, which interrupts the command.
            scope.spawn(|| {
                let mut stream = self.stream;
                let _ = stream.read(&mut [0]);
                self.stop.request(Stopped::Interrupt);
            });
            let _close_read = CloseReadOnDrop(self.stream);

            let latest = || Some(self.daemon.config());
            let session = Session {
                config: &config,
                latest: &latest,
                stop: self.stop,
                caller: &caller,
                progress: &progress,
            };
            commands::execute(command, session)
        });

        if returns_files && let Some(directory) = scratch {
            self.send_output_files(directory.path())?;
        }
        answer
    }

    /// Sends the files that the command has written into its output directory.
    fn send_output_files(&self, directory: &Path) -> Result<()> {
        let mut files: Vec<_> = WalkDir::new(directory).into_iter().try_collect()?;
        files.retain(|entry| entry.file_type().is_file());
        // An export that is cut short must not look like a complete repository.
        files.sort_by_key(|entry| entry.file_name() == "InRelease");
        for file in files {
            let relative = file.path().strip_prefix(directory)?;
            send(self.stream, &Reply::File(relative.parent().unwrap_or(relative).to_owned()))?;
            send_file(self.stream, file.path())?;
        }
        Ok(())
    }

    fn send_progress(&self, progress: Progress) {
        let _write_guard = locked(&self.write_lock);
        let inner = if let Progress::Of(_, inner) = &progress { inner } else { &progress };
        // A caller that has stopped reading must not hold up a build, so the build's output is
        // dropped while the socket is full. The log still has every line.
        if matches!(inner, Progress::Output(_)) && !self.is_writable() {
            return;
        }
        let _ = send(self.stream, &Reply::Progress(progress));
    }

    fn is_writable(&self) -> bool {
        let mut descriptors = [PollFd::new(self.stream.as_fd(), PollFlags::POLLOUT)];
        poll(&mut descriptors, PollTimeout::ZERO) == Ok(1)
    }

    /// Returns the config to run the command with. It fails if the caller uses another config file,
    /// and warns if the file has changed since the daemon read it.
    fn config_for(&self, request: &Request) -> Result<Arc<Config>> {
        let config = self.daemon.config();
        let file = config.path.display();
        if request.config_digest == config.digest {
            return Ok(config);
        }

        let same_file = request.config == config.path
            || request.config.canonicalize().ok() == config.path.canonicalize().ok();
        ensure!(
            same_file,
            Diagnostic::usage(format!("a daemon uses this state_dir with another config, {file}"))
                .hint("select that config with -c, or set another state_dir")
        );
        self.send_progress(Progress::Warning(format!(
            "{file} has changed since the daemon read it. The daemon keeps the old \
             config until you run `systemctl reload debwright` or send SIGHUP."
        )));

        // `check` uses the file on disk, so that people can test a config before they reload.
        match request.command {
            Command::Check => Config::load(&config.path).map(Arc::new),
            _ => Ok(config),
        }
    }
}

/// Shuts down the reading side of the socket when dropped. This ends the thread that waits for the
/// caller to hang up, also after a panic.
struct CloseReadOnDrop<'a>(&'a UnixStream);

impl Drop for CloseReadOnDrop<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Read);
    }
}
