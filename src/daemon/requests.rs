//! People's calls: the daemon's end of a connection to its socket, and an operator's action.

use std::io::{BufRead, BufReader, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::{Stop, Stopped};
use debwright_base::{fs, users};
use debwright_engine::session::{Progress, Session};
use debwright_model::config::Config;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};

use super::state::{Daemon, locked};
use crate::commands::protocol::{
    MAX_REQUEST, Reply, Request, receive, receive_file, send, send_file,
};
use crate::commands::{self, Answer, Command};

pub fn serve(daemon: &Arc<Daemon>, stream: UnixStream, stop: &Stop) -> Result<()> {
    let peer = getsockopt(&stream, sockopt::PeerCredentials)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut reader = BufReader::new(&stream);
    let answer = receive(&mut reader, MAX_REQUEST).and_then(|mut request: Request| {
        if peer.uid() != 0 {
            request.caller = users::user_name(peer.uid().into());
        }
        let may_end_a_run = request.command.sends_events();
        let answer = Call { daemon, stream: &stream, writing: Mutex::default(), stop }
            .run(request, &mut reader);
        if may_end_a_run {
            follow_up(daemon);
        }
        answer
    });
    daemon.wake_courier();
    let reply = match answer {
        Ok(answer) => Reply::Answer(Box::new(answer)),
        Err(error) => Reply::Error(Diagnostic::of(&error)),
    };
    send(&stream, &reply)
}

/// Returns at once. Unlike a call over the socket, it goes on without its caller.
pub fn from_http(
    daemon: &Arc<Daemon>,
    caller: String,
    work: Box<dyn FnOnce(Session) + Send>,
) -> Result<()> {
    daemon.spawn(move |daemon, stop| {
        let (config, observer) = (daemon.config(), daemon.observer(&caller));
        work(Session {
            config: &config,
            latest: &|| Some(daemon.config()),
            stop,
            caller: &caller,
            progress: &|progress| observer.see(&progress),
        });
        follow_up(daemon);
        daemon.wake_courier();
    })
}

fn follow_up(daemon: &Arc<Daemon>) {
    if let Err(error) = daemon.follow_up() {
        tracing::error!("cannot look for waiting requests: {}", describe(&error));
    }
}

struct Call<'a> {
    daemon: &'a Daemon,
    stream: &'a UnixStream,
    /// Progress may come from several threads.
    writing: Mutex<()>,
    stop: &'a Stop,
}

impl Call<'_> {
    fn run(&self, request: Request, reader: &mut impl BufRead) -> Result<Answer> {
        let config = self.config(&request)?;
        let Request { mut command, caller, .. } = request;
        let (mut scratch, returns_files) = (None, command.output_directory().is_some());
        if returns_files || !command.input_files().is_empty() {
            fs::create_dir(&config.state.transfers(), 0o700)?;
            let directory = scratch.insert(tempfile::tempdir_in(config.state.transfers())?).path();
            send(self.stream, &Reply::SendFiles)?;
            for (index, path) in command.input_files().iter_mut().enumerate() {
                *path = receive_file(reader, &directory.join(index.to_string()))?;
            }
            if let Some(out) = command.output_directory() {
                *out = directory.to_owned();
            }
        }

        self.stream.set_read_timeout(None)?;
        let observer = self.daemon.observer(&caller);
        let progress = |progress| {
            observer.see(&progress);
            self.tell(progress);
        };
        let answer = std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ = { self.stream }.read(&mut [0]);
                self.stop.request(Stopped::Interrupt);
            });
            let _hang_up = HangUp(self.stream);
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
        if let Some(directory) = scratch.filter(|_| returns_files) {
            // A named target has a directory of its own.
            for entry in walkdir::WalkDir::new(&directory).max_depth(2) {
                let entry = entry?;
                if entry.file_type().is_file() {
                    let within = entry
                        .path()
                        .parent()
                        .and_then(|it| it.file_name())
                        .filter(|_| entry.depth() == 2);
                    send(self.stream, &Reply::File(within.map(|it| it.display().to_string())))?;
                    send_file(self.stream, entry.path())?;
                }
            }
        }
        answer
    }

    fn tell(&self, progress: Progress) {
        let _alone = locked(&self.writing);
        // A caller that has stopped reading must not hold up a build. The log has every line.
        let ready = || {
            poll(&mut [PollFd::new(self.stream.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO)
                == Ok(1)
        };
        let inner = if let Progress::Of(_, inner) = &progress { inner } else { &progress };
        if !matches!(inner, Progress::Output(_)) || ready() {
            let _ = send(self.stream, &Reply::Progress(progress));
        }
    }

    fn config(&self, request: &Request) -> Result<Arc<Config>> {
        let config = self.daemon.config();
        let file = config.path.display();
        if request.config_digest == config.digest {
            return Ok(config);
        }
        let same_file = request.config == config.path
            || request.config.canonicalize().ok() == config.path.canonicalize().ok();
        ensure!(
            same_file,
            Diagnostic::usage(format!(
                "a daemon uses this state_dir with another config, {file}; name that one with -c, or set another state_dir"
            ))
        );
        self.tell(Progress::Warning(format!(
            "{file} has changed since the daemon read it; `systemctl reload debwright` or SIGHUP applies it, if `debwright check` accepts it"
        )));
        // `check` is how one tries a config before the reload.
        match request.command {
            Command::Check => Config::load(&config.path).map(Arc::new),
            _ => Ok(config),
        }
    }
}

/// Ends the wait for the caller's hang-up, also after a panic.
struct HangUp<'a>(&'a UnixStream);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Read);
    }
}
