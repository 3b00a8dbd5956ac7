//! The protocol that the CLI and the daemon speak over the daemon's socket.
//!
//! Each message is a line of JSON. The daemon opens no path that a caller names: files travel over
//! the socket, each as a line with its name and size and then its bytes.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::{Diagnostic, ResultExt};
use debwright_base::fs::temp_beside;
use debwright_engine::session::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::answer::Answer;
use super::command::Command;

/// The size limit of a request's line, in bytes.
pub const MAX_REQUEST: u64 = 1 << 20;
/// The approximate length limit of a Unix socket's path, in bytes.
const MAX_SOCKET_PATH: usize = 100;

/// The first message of a connection, from the CLI to the daemon.
#[derive(Serialize, Deserialize)]
pub struct Request<C = Command> {
    /// The type is generic so that the sender can serialize a borrowed command.
    pub command: C,
    pub config: PathBuf,
    pub config_digest: String,
    /// The user's name. The daemon trusts it only from root, where it names the user who ran sudo.
    pub caller: String,
}

/// A message from the daemon to the CLI. The last one is `Answer` or `Error`.
#[derive(Serialize, Deserialize)]
pub enum Reply {
    Progress(Progress),
    /// The daemon is ready for the command's input files.
    SendFiles,
    /// A file follows. It belongs in this directory, relative to the command's output directory.
    File(PathBuf),
    Answer(Box<Answer>),
    Error(Diagnostic),
}

/// Sends a message as one line of JSON.
pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

/// Receives a message of at most `limit` bytes.
pub fn receive<T: DeserializeOwned>(reader: &mut impl BufRead, limit: u64) -> Result<T> {
    let mut line = Vec::new();
    reader.take(limit).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "the connection ended early");
    serde_json::from_slice(&line)
        .context("the daemon and the command are different versions of debwright")
        .hint("restart the daemon")
}

/// Sends the name and size of a file, and then its contents.
pub fn send_file(mut stream: &UnixStream, path: &Path) -> Result<()> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    let metadata = file.metadata()?;
    ensure!(metadata.is_file(), "{} is not a regular file", path.display());

    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let size = metadata.len();
    send(stream, &(name, size))?;
    let copied = io::copy(&mut file.take(size), &mut stream)?;
    ensure!(copied == size, "{} changed while it was read", path.display());
    Ok(())
}

/// Receives a file into the directory, and returns its path. The file is not flushed to disk.
pub fn receive_file(reader: &mut impl BufRead, directory: &Path) -> Result<PathBuf> {
    let (name, size): (PathBuf, u64) = receive(reader, MAX_REQUEST)?;
    let path = directory.join(name.file_name().context("a file has no name")?);
    std::fs::create_dir_all(directory)
        .with_context(|| format!("cannot create the directory {}", directory.display()))?;
    let mut temp = temp_beside(&path)?;
    let copied = io::copy(&mut reader.take(size), &mut temp)
        .with_context(|| format!("cannot write {}", path.display()))?;
    ensure!(copied == size, "the connection ended early");
    temp.as_file().set_permissions(Permissions::from_mode(0o644))?;
    temp.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Calls `work` with a path to the socket that is short enough to bind or connect to.
///
/// A path that is too long is reached through a file descriptor of its directory.
pub fn with_short_path<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if path.as_os_str().len() > MAX_SOCKET_PATH => {
            let directory = File::open(directory)?;
            work(&PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name))
        }
        _ => work(path),
    }
}

/// Connects to the daemon's socket, whatever the length of its path.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    with_short_path(path, |path| UnixStream::connect(path))
}
