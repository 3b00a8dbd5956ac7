//! Supervised child processes.
//!
//! Each child has its own session, so it cannot prompt at the terminal. Its whole process group is
//! killed on a timeout, on a stop request, and when this process dies.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, setsid};

use crate::secret::safe_break;
use crate::stop::{GRACE, POLL, Stop};

/// The `PATH` for children that do not inherit this process's environment.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The timeout of commands that do not set their own.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(6);

/// Longer lines of output are split into pieces, each of which can be redacted separately.
const MAX_LINE: usize = 16 * 1024;

/// The error for a child that ran, or was silent, for longer than the given limit.
#[derive(Debug, thiserror::Error)]
#[error("timed out after {}", humantime::format_duration(*.0))]
pub struct TimedOut(pub Duration);

/// Finds a program on a `PATH`-like list.
pub fn find_in(search_path: &str, program: &str) -> Option<PathBuf> {
    let is_executable = |path: &Path| {
        path.metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(search_path)
        .map(|directory| directory.join(program))
        .find(|path| is_executable(path))
}

/// Finds a program on this process's `PATH`, or else on [`SYSTEM_PATH`].
pub fn find(program: &str) -> Option<PathBuf> {
    find_in(&std::env::var("PATH").unwrap_or_default(), program)
        .or_else(|| find_in(SYSTEM_PATH, program))
}

/// Describes an exit status, as in "exited with status 2" or "was killed by SIGSEGV".
pub fn describe(status: ExitStatus) -> String {
    if let Some(code) = status.code() {
        return format!("exited with status {code}");
    }
    match status.signal().and_then(|number| Signal::try_from(number).ok()) {
        Some(signal) => format!("was killed by {signal}"),
        None => "was killed".to_owned(),
    }
}

/// A command to run to completion. Running it fails with [`TimedOut`] or [`crate::stop::Stopped`]
/// if the command had to be killed.
pub struct Supervised<'a> {
    command: Command,
    stop: &'a Stop,
    timeout: Duration,
    silence: Duration,
    input: &'a [u8],
}

impl<'a> Supervised<'a> {
    pub fn new(command: Command, stop: &'a Stop) -> Self {
        Self { command, stop, timeout: DEFAULT_TIMEOUT, silence: Duration::MAX, input: &[] }
    }

    /// Limits the command's total running time.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Limits how long the command may run without printing anything.
    pub fn silence_limit(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    /// Sets the command's standard input, which is empty by default.
    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    /// Runs the command and collects both outputs, whatever the exit status.
    pub fn capture(mut self) -> Result<Output> {
        let (stdout_reader, stdout_writer) = io::pipe()?;
        let (stderr_reader, stderr_writer) = io::pipe()?;
        self.command.stdout(stdout_writer).stderr(stderr_writer);

        let pipes = vec![stdout_reader.into(), stderr_reader.into()];
        let mut outputs = [Vec::new(), Vec::new()];
        let status = self.run(pipes, &mut |index, bytes| {
            outputs[index].extend_from_slice(bytes);
            Ok(())
        })?;
        let [stdout, stderr] = outputs;
        Ok(Output { status, stdout, stderr })
    }

    /// Runs the command and returns its standard output. If the command fails, the error quotes its
    /// standard error.
    pub fn text(self) -> Result<String> {
        let program = self.command.get_program().display().to_string();
        let output = self.capture()?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{program} {}: {}",
            describe(output.status),
            stderr.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs the command and calls `on_line` with each line of both outputs as it arrives.
    pub fn stream(mut self, mut on_line: impl FnMut(&str) -> Result<()>) -> Result<ExitStatus> {
        let (reader, writer) = io::pipe()?;
        self.command.stdout(writer.try_clone()?).stderr(writer);
        let mut line = Vec::new();
        let mut flush = |line: &mut Vec<u8>| {
            let result = on_line(String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']));
            line.clear();
            result
        };

        let status = self.run(vec![reader.into()], &mut |_, bytes| {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    flush(&mut line)?;
                } else if let Some(offset) = safe_break(&line, MAX_LINE) {
                    let rest = line.split_off(offset);
                    flush(&mut line)?;
                    line = rest;
                }
            }
            Ok(())
        });
        if !line.is_empty() {
            flush(&mut line)?;
        }
        status
    }

    /// Runs the command, and passes each chunk of output to `sink` with the index of its pipe.
    fn run(
        mut self,
        pipes: Vec<OwnedFd>,
        sink: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<ExitStatus> {
        self.stop.check()?;
        self.command.stdin(match self.input {
            [] => Stdio::null(),
            input => memory_file(input)?.into(),
        });
        let mut group = Group::spawn(self.command)?;
        let mut pipes: Vec<(usize, File)> = pipes.into_iter().map(File::from).enumerate().collect();

        let started = Instant::now();
        let mut last_output = Instant::now();
        let mut delay = Duration::from_micros(100);
        while !group.leader_has_ended() {
            self.stop.check()?;
            ensure!(started.elapsed() < self.timeout, TimedOut(self.timeout));
            ensure!(last_output.elapsed() < self.silence, TimedOut(self.silence));
            if pipes.is_empty() {
                std::thread::sleep(delay);
                delay = POLL.min(delay * 2);
            } else if read_ready_pipes(&mut pipes, POLL, sink)? {
                last_output = Instant::now();
            }
        }

        let status = group.end()?;
        // A process that has left the group may keep the pipes open and write to them forever.
        let ended = Instant::now();
        while ended.elapsed() < GRACE && read_ready_pipes(&mut pipes, Duration::ZERO, sink)? {}
        Ok(status)
    }
}

/// Raises this process's limit on open files to `count`, as far as the hard limit allows.
pub fn allow_open_files(count: u64) {
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE)
        && soft < count
    {
        let _ = setrlimit(RLIMIT_NOFILE, count.min(hard), hard);
    }
}

/// Creates an in-memory file with `content`, for a child to read.
pub fn memory_file(content: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("debwright", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Reads from the pipes that are ready, and removes those that have been closed. Returns whether
/// any pipe was ready.
fn read_ready_pipes(
    pipes: &mut Vec<(usize, File)>,
    wait: Duration,
    sink: &mut dyn FnMut(usize, &[u8]) -> Result<()>,
) -> Result<bool> {
    let mut polled: Vec<_> =
        pipes.iter().map(|(_, pipe)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    match poll(&mut polled, PollTimeout::try_from(wait)?) {
        Ok(0) | Err(nix::Error::EINTR) => return Ok(false),
        other => other?,
    };
    let ready: Vec<bool> = polled.iter().map(|fd| fd.any().unwrap_or(true)).collect();

    let mut buffer = [0; MAX_LINE];
    for position in (0..pipes.len()).rev().filter(|&position| ready[position]) {
        let (index, pipe) = &mut pipes[position];
        match pipe.read(&mut buffer)? {
            0 => drop(pipes.remove(position)),
            count => sink(*index, &buffer[..count])?,
        }
    }
    Ok(true)
}

/// A running process group and its watchdog.
///
/// The kernel's parent-death signal reaches only the direct child. The watchdog is therefore a
/// shell that waits on a pipe from this process. It kills the whole group when the pipe closes,
/// which happens even if this process receives SIGKILL.
pub(super) struct Group {
    leader: Child,
    watchdog: Child,
    ended: bool,
}

/// Reads the group's id, waits for the end of its input, and then kills the group.
const WATCHDOG_SCRIPT: &str = r#"read -r group || exit; read -r _
kill -s TERM -- "-$group" || exit; sleep 2; kill -s KILL -- "-$group""#;

impl Group {
    pub(crate) fn spawn(mut command: Command) -> Result<Self> {
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT])
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        let watchdog_stdin =
            watchdog.stdin.as_ref().context("the watchdog process has no input pipe")?;
        let to_watchdog = File::from(watchdog_stdin.as_fd().try_clone_to_owned()?);

        // The child itself sends its id to the watchdog, so it never runs unwatched.
        // SAFETY: between fork and exec, the closure makes only system calls. It neither allocates
        // nor locks.
        unsafe {
            command.pre_exec(move || {
                let group = setsid()?;
                umask(Mode::from_bits_truncate(0o022));
                writeln!(&to_watchdog, "{}", group.as_raw())
            });
        }

        match command.spawn() {
            Ok(leader) => Ok(Self { leader, watchdog, ended: false }),
            Err(error) => {
                let _ = watchdog.kill();
                let _ = watchdog.wait();
                let program = command.get_program().display();
                Err(match error.kind() {
                    io::ErrorKind::NotFound => anyhow!("cannot run {program}: it is not installed"),
                    _ => anyhow!(error).context(format!("cannot run {program}")),
                })
            }
        }
    }

    fn id(&self) -> Pid {
        Pid::from_raw(self.leader.id().cast_signed())
    }

    /// Returns whether the leader has exited. The leader is not reaped, so that an unrelated
    /// process cannot reuse the group's id.
    pub(crate) fn leader_has_ended(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.id()), flags) != Ok(WaitStatus::StillAlive)
    }

    /// Sends SIGTERM and then SIGKILL to the group, and returns the leader's exit status.
    pub(crate) fn end(&mut self) -> io::Result<ExitStatus> {
        self.ended = true;
        let _ = killpg(self.id(), Signal::SIGTERM);
        let signalled_at = Instant::now();
        while !self.leader_has_ended() && signalled_at.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = killpg(self.id(), Signal::SIGKILL);
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
        self.leader.wait()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.ended {
            let _ = self.end();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn capture_passes_input_and_collects_both_outputs() {
        let stop = Stop::default();
        let output =
            Supervised::new(shell("cat; echo b >&2; exit 3"), &stop).input(b"a").capture().unwrap();
        assert_eq!((output.stdout, output.stderr), (b"a".into(), b"b\n".into()));
        assert_eq!(describe(output.status), "exited with status 3");
    }

    #[test]
    fn a_background_child_does_not_delay_the_result() {
        let mut lines = Vec::new();
        let status = Supervised::new(shell("sleep 600 & printf 'a\\r\\nb'"), &Stop::default())
            .stream(|line| {
                lines.push(line.to_owned());
                Ok(())
            });
        assert!(status.unwrap().success());
        assert_eq!(lines, ["a", "b"]);
    }

    #[test]
    fn a_silent_command_times_out() {
        let stop = Stop::default();
        let job =
            Supervised::new(shell("sleep 600"), &stop).silence_limit(Duration::from_millis(50));
        assert!(job.capture().unwrap_err().is::<TimedOut>());
    }
}
