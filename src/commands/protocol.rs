//! A command's way through the daemon's socket.
//!
//! Each message is a line of JSON. The daemon opens no path that a caller names: files travel over
//! the socket, each as a line with its name and size and then its bytes.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_engine::session::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::answer::Answer;
use super::command::Command;

pub const MAX_REQUEST: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Request<C = Command> {
    /// The caller only lends it.
    pub command: C,
    pub config: PathBuf,
    pub config_digest: String,
    /// Believed only from root, where it names who called sudo.
    pub caller: String,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Progress(Progress),
    /// The daemon is ready for the command's input files.
    SendFiles,
    /// A file follows, for the command's output directory or for this directory in it.
    File(Option<String>),
    Answer(Box<Answer>),
    Error(Diagnostic),
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

pub fn receive<T: DeserializeOwned>(reader: &mut impl BufRead, limit: u64) -> Result<T> {
    let mut line = Vec::new();
    reader.take(limit).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "the connection ended early");
    serde_json::from_slice(&line)
        .context("the other side speaks another version; restart the daemon")
}

pub fn send_file(mut stream: &UnixStream, path: &Path) -> Result<()> {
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

pub fn receive_file(reader: &mut impl BufRead, directory: &Path) -> Result<PathBuf> {
    let (name, size): (PathBuf, u64) = receive(reader, MAX_REQUEST)?;
    let path = directory.join(name.file_name().context("a file has no name")?);
    debwright_base::fs::create_dir(directory, 0o755)?;
    let mut temp = debwright_base::fs::temp_beside(&path)?;
    let copied = io::copy(&mut reader.take(size), &mut temp)
        .with_context(|| format!("cannot write {}", path.display()))?;
    ensure!(copied == size, "the connection ended early");
    debwright_base::fs::persist(temp, &path, 0o644)?;
    Ok(path)
}

/// A socket's path holds about 100 bytes, so a longer one is reached through its open directory.
pub fn shortened<T>(path: &Path, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if path.as_os_str().len() > 100 => {
            let directory = File::open(directory)?;
            work(&PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name))
        }
        _ => work(path),
    }
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    shortened(path, |path| UnixStream::connect(path))
}
