//! A command's way through the daemon's socket, at both ends.
//!
//! Each message is a line of JSON. The daemon opens no path that a caller names: files travel over
//! the socket, each as a line with its name and size and then its bytes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::console::{Console, Frame};
use super::{Cli, Command, Exit, Stateful, identity, report_error};
use crate::base::error::Usage;
use crate::base::stop::{POLL, Stop, Stopped};
use crate::base::users;
use crate::config::{Config, SERVICE_ACCOUNT};
use crate::daemon::{Daemon, socket};
use crate::release::{Progress, Session};

const MAX_REQUEST: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Request {
    arguments: Vec<String>,
    folder: PathBuf,
    config: PathBuf,
    config_digest: String,
    /// Believed only from root, where it names who called sudo.
    caller: String,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Frame(Frame),
    /// The daemon is ready for the command's input files.
    SendFiles,
    /// One of `build`'s files follows.
    File,
    Exit(Exit),
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

fn receive<T: DeserializeOwned>(reader: &mut impl BufRead, limit: u64) -> Result<T> {
    let mut line = Vec::new();
    reader.take(limit).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "the connection ended early");
    serde_json::from_slice(&line)
        .context("the other side speaks another version; restart the daemon")
}

fn send_file(mut stream: &UnixStream, path: &Path) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "{} is no regular file", path.display());
    send(stream, &(path.file_name().unwrap_or_default().to_string_lossy(), metadata.len()))?;
    ensure!(
        io::copy(&mut file.take(metadata.len()), &mut stream)? == metadata.len(),
        "{} changed while it was read",
        path.display()
    );
    Ok(())
}

fn receive_file(reader: &mut impl BufRead, folder: &Path) -> Result<PathBuf> {
    let (name, size): (PathBuf, u64) = receive(reader, MAX_REQUEST)?;
    let path = folder.join(name.file_name().context("a file has no name")?);
    crate::base::fs::create_dir(folder, 0o755)?;
    let mut temp = crate::base::fs::temp_beside(&path)?;
    let copied = io::copy(&mut reader.take(size), &mut temp)
        .with_context(|| format!("cannot write {}", path.display()))?;
    ensure!(copied == size, "the connection ended early");
    crate::base::fs::persist(temp, &path, 0o644)?;
    Ok(path)
}

impl Stateful {
    fn input_files(&mut self) -> &mut [PathBuf] {
        match self {
            Self::Repo(args) => args.input_files(),
            _ => &mut [],
        }
    }
}

/// Has the daemon run this process's command. `None` if no daemon runs.
pub(super) fn forward(
    config: &Config,
    command: &mut Stateful,
    console: &Console,
) -> Result<Option<Exit>> {
    let path = config.state.socket();
    let stream = match socket::connect(&path) {
        Ok(stream) => stream,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
            "you may not use the daemon's socket {}; use sudo, or join the group {SERVICE_ACCOUNT} and log in again",
            path.display()
        ),
        Err(_) => return Ok(None),
    };
    let arguments =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let folder = std::env::current_dir().unwrap_or_default();
    send(
        &stream,
        &Request {
            arguments,
            folder,
            config: config.path.clone(),
            config_digest: config.digest.clone(),
            caller: users::caller(),
        },
    )?;

    let (stop, ended) = (Stop::on_signals()?, AtomicBool::new(false));
    let mut reader = BufReader::new(&stream);
    let mut converse = || loop {
        match receive(&mut reader, u64::MAX)
            .context("lost the daemon; `debwright status` shows how far it got")?
        {
            Reply::Frame(frame) => console.send(frame),
            Reply::SendFiles => {
                command.input_files().iter().try_for_each(|path| send_file(&stream, path))?
            }
            Reply::File => match &*command {
                Stateful::Build(args) => drop(receive_file(&mut reader, &args.out)?),
                _ => bail!("the daemon sent a file that nobody asked for"),
            },
            Reply::Exit(exit) => return Ok(Some(exit)),
        }
    };
    std::thread::scope(|scope| {
        // On Ctrl-C we hang up our half, and go on listening to how the command ends.
        let watcher = scope.spawn(|| {
            while !ended.load(Ordering::SeqCst) && stop.check().is_ok() {
                std::thread::park_timeout(POLL);
            }
            let _ = stream.shutdown(Shutdown::Write);
        });
        let exit = converse();
        ended.store(true, Ordering::SeqCst);
        watcher.thread().unpark();
        exit
    })
}

/// The daemon's end of one connection.
pub fn serve(daemon: &Daemon, stream: UnixStream, stop: &Stop) -> Result<()> {
    let peer = nix::sys::socket::getsockopt(&stream, nix::sys::socket::sockopt::PeerCredentials)?;
    stream.set_read_timeout(Some(Duration::from_secs(30)))?;
    let mut reader = BufReader::new(&stream);
    let request: Request = receive(&mut reader, MAX_REQUEST)?;
    let caller = match peer.uid() {
        0 => request.caller.clone(),
        uid => users::user_name(uid.into()),
    };
    let cli = Cli::try_parse_from(&request.arguments);
    let console = console_on(stream.try_clone()?, cli.as_ref().is_ok_and(|cli| cli.json));
    let as_run = cli.as_ref().is_ok_and(|cli| cli.command.prints_a_run());
    let call = Call { daemon, stream: &stream, console: &console, stop, caller, request };
    let exit = match cli {
        Ok(Cli { command: Command::Stateful(command), .. }) => call.run(command, &mut reader),
        _ => Err(Usage(
            "the daemon does not know this call; it may be an older version, so restart it"
                .to_owned(),
        )
        .into()),
    };
    let exit = exit.unwrap_or_else(|error| report_error(&error, as_run, &console));
    daemon.wake_courier();
    send(&stream, &Reply::Exit(exit))
}

fn console_on(stream: UnixStream, json: bool) -> Console {
    let stream = Mutex::new(stream);
    Console::new(json, move |frame| {
        let stream = stream.lock().unwrap_or_else(PoisonError::into_inner);
        // A caller that has stopped reading must not hold up a build. The log has every line.
        let ready = || {
            poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(1)
        };
        if !matches!(frame, Frame::Progress(Progress::Output(_))) || ready() {
            let _ = send(&stream, &Reply::Frame(frame));
        }
    })
}

struct Call<'a> {
    daemon: &'a Daemon,
    stream: &'a UnixStream,
    console: &'a Console,
    stop: &'a Stop,
    caller: String,
    request: Request,
}

impl Call<'_> {
    fn run(&self, mut command: Stateful, reader: &mut impl BufRead) -> Result<Exit> {
        let config = self.config(&command)?;
        let mut scratch = None;
        if matches!(command, Stateful::Build(_)) || !command.input_files().is_empty() {
            crate::base::fs::create_dir(&config.state.transfers(), 0o700)?;
            let folder = scratch.insert(tempfile::tempdir_in(config.state.transfers())?).path();
            send(self.stream, &Reply::SendFiles)?;
            for (index, path) in command.input_files().iter_mut().enumerate() {
                *path = receive_file(reader, &folder.join(index.to_string()))?;
            }
            if let Stateful::Build(args) = &mut command {
                args.shown_at = Some(
                    self.request.folder.join(std::mem::replace(&mut args.out, folder.to_owned())),
                );
            }
        }
        let returns_files = matches!(command, Stateful::Build(_));

        self.stream.set_read_timeout(None)?;
        let observer = self.daemon.observer(&self.caller);
        let progress = |progress| {
            observer.see(&progress);
            self.console.send(Frame::Progress(progress));
        };
        let exit = std::thread::scope(|scope| {
            scope.spawn(|| {
                let _ = { self.stream }.read(&mut [0]);
                self.stop.request(Stopped::Interrupt);
            });
            let _hang_up = HangUp(self.stream);
            command.run(
                Session {
                    config: &config,
                    stop: self.stop,
                    caller: &self.caller,
                    progress: &progress,
                },
                self.console,
            )
        });
        if let Some(folder) = scratch.filter(|_| returns_files) {
            for entry in std::fs::read_dir(&folder)? {
                send(self.stream, &Reply::File)?;
                send_file(self.stream, &entry?.path())?;
            }
        }
        exit
    }

    fn config(&self, command: &Stateful) -> Result<Arc<Config>> {
        let config = self.daemon.config();
        let file = config.path.display();
        if self.request.config_digest == config.digest {
            return Ok(config);
        }
        let same_file = self.request.config == config.path
            || self.request.config.canonicalize().ok() == config.path.canonicalize().ok();
        ensure!(
            same_file,
            Usage(format!(
                "a daemon uses this state_dir with another config, {file}; name that one with -c, or set another state_dir"
            ))
        );
        self.console.send(Frame::Progress(Progress::Warning(format!(
            "{file} has changed since the daemon read it; `systemctl reload debwright` or SIGHUP applies it, if `debwright check` accepts it"
        ))));
        // `check` is how one tries a config before the reload.
        match command {
            Stateful::Check => Config::load(&config.path).map(Arc::new),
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
