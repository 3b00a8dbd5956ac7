//! Child processes: each has a session of its own, so it cannot prompt, and its whole process group
//! ends on a time-out, on a stop, and when this process dies.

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
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::stop::{GRACE, POLL, Stop};

/// The search path of children that get none of our environment.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// For commands that have no timeout of their own.
const DEFAULT_TIMEOUT: Duration = Duration::from_hours(6);

/// Longer lines are passed on in pieces, each of which can be redacted by itself.
const MAX_LINE: usize = 16 * 1024;

#[derive(Debug, thiserror::Error)]
#[error("timed out after {}", humantime::format_duration(*.0))]
pub struct TimedOut(pub Duration);

/// Finds a program on a `PATH`-like list.
pub fn find_in(search_path: &str, program: &str) -> Option<PathBuf> {
    let runnable = |path: &Path| {
        path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(search_path)
        .map(|directory| directory.join(program))
        .find(|path| runnable(path))
}

/// Finds a program on our own `PATH` or in the system's directories.
pub fn find(program: &str) -> Option<PathBuf> {
    find_in(&std::env::var("PATH").unwrap_or_default(), program)
        .or_else(|| find_in(SYSTEM_PATH, program))
}

/// "exited with status 2", "was killed by SIGSEGV".
pub fn describe(status: ExitStatus) -> String {
    match (status.code(), status.signal().and_then(|n| Signal::try_from(n).ok())) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => format!("was killed by {signal}"),
        (None, None) => "was killed".to_owned(),
    }
}

/// One command to run to its end. Fails with [`TimedOut`] or [`crate::stop::Stopped`] if it had to
/// be ended.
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

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Times out only once the command has printed nothing for this long.
    pub fn silence(self, silence: Duration) -> Self {
        Self { silence, ..self }
    }

    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    /// Collects both outputs, whatever the exit status.
    pub fn capture(mut self) -> Result<Output> {
        let ((out, out_end), (err, err_end)) = (io::pipe()?, io::pipe()?);
        self.command.stdout(out_end).stderr(err_end);
        let mut outputs = [Vec::new(), Vec::new()];
        let status = self.run(vec![out.into(), err.into()], &mut |index, bytes| {
            outputs[index].extend_from_slice(bytes);
            Ok(())
        })?;
        let [stdout, stderr] = outputs;
        Ok(Output { status, stdout, stderr })
    }

    /// Standard output as text; a failure becomes an error in the command's own words.
    pub fn text(self) -> Result<String> {
        let program = self.command.get_program().display().to_string();
        let output = self.capture()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{program} {}: {}", describe(output.status), said.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Passes on each line of both outputs as it comes.
    pub fn stream(mut self, mut on_line: impl FnMut(&str) -> Result<()>) -> Result<ExitStatus> {
        let (reader, writer) = io::pipe()?;
        self.command.stdout(writer.try_clone()?).stderr(writer);
        let mut line = Vec::new();
        let mut flush = |line: &mut Vec<u8>| {
            let passed = on_line(String::from_utf8_lossy(line).trim_end_matches(['\n', '\r']));
            line.clear();
            passed
        };
        let status = self.run(vec![reader.into()], &mut |_, bytes| {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    flush(&mut line)?;
                } else if let Some(at) = crate::secret::safe_break(&line, MAX_LINE) {
                    let rest = line.split_off(at);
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
        let (started, mut heard) = (Instant::now(), Instant::now());
        let mut nap = Duration::from_micros(100);
        while !group.leader_has_ended() {
            self.stop.check()?;
            ensure!(started.elapsed() < self.timeout, TimedOut(self.timeout));
            ensure!(heard.elapsed() < self.silence, TimedOut(self.silence));
            if pipes.is_empty() {
                std::thread::sleep(nap);
                nap = POLL.min(nap * 2);
            } else if pump(&mut pipes, POLL, sink)? {
                heard = Instant::now();
            }
        }
        let status = group.end()?;
        // Something that left the group may hold the pipes open, and keep writing, for ever.
        let ended = Instant::now();
        while ended.elapsed() < GRACE && pump(&mut pipes, Duration::ZERO, sink)? {}
        Ok(status)
    }
}

/// Raises this process's limit to `count`, as far as the system allows.
pub fn allow_open_files(count: u64) {
    use nix::sys::resource::Resource::RLIMIT_NOFILE;
    use nix::sys::resource::{getrlimit, setrlimit};
    if let Ok((soft, hard)) = getrlimit(RLIMIT_NOFILE)
        && soft < count
    {
        let _ = setrlimit(RLIMIT_NOFILE, count.min(hard), hard);
    }
}

/// A file in memory for a child to read.
pub fn memory_file(content: &[u8]) -> io::Result<File> {
    let flags = nix::sys::memfd::MFdFlags::MFD_CLOEXEC;
    let mut file = File::from(nix::sys::memfd::memfd_create("debwright", flags)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

/// Reads what is ready, drops the pipes that have ended, and says whether any was ready.
fn pump(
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

/// A running process group and its guard.
///
/// The kernel's parent-death signal reaches only the direct child. So a shell waits on a pipe from
/// us, and ends the whole group if that pipe closes without a word, as it does on SIGKILL.
pub(super) struct Group {
    leader: Child,
    guard: Child,
    ended: bool,
}

const GUARD: &str = r#"read -r group || exit; read -r _
kill -s TERM -- "-$group" || exit; sleep 2; kill -s KILL -- "-$group""#;

impl Group {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let mut guard = Command::new("/bin/sh")
            .args(["-c", GUARD])
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .context("cannot start /bin/sh")?;
        let to_guard =
            guard.stdin.as_ref().context("no pipe to the guard")?.as_fd().try_clone_to_owned()?;
        let to_guard = File::from(to_guard);
        // The child tells the guard its own id, so there is no moment at which it runs unguarded.
        // SAFETY: between fork and exec this makes only system calls; it neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                let group = nix::unistd::setsid()?;
                nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
                writeln!(&to_guard, "{}", group.as_raw())
            });
        }
        match command.spawn() {
            Ok(leader) => Ok(Self { leader, guard, ended: false }),
            Err(error) => {
                let _ = (guard.kill(), guard.wait());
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

    /// Leaves the leader unreaped, so that the group's id cannot pass to a stranger.
    pub fn leader_has_ended(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.id()), flags) != Ok(WaitStatus::StillAlive)
    }

    pub fn end(&mut self) -> io::Result<ExitStatus> {
        self.ended = true;
        let _ = killpg(self.id(), Signal::SIGTERM);
        let asked = Instant::now();
        while !self.leader_has_ended() && asked.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(5));
        }
        let _ = killpg(self.id(), Signal::SIGKILL);
        let _ = (self.guard.kill(), self.guard.wait());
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
    fn input_and_both_outputs_arrive() {
        let stop = Stop::default();
        let output =
            Supervised::new(shell("cat; echo b >&2; exit 3"), &stop).input(b"a").capture().unwrap();
        assert_eq!((output.stdout, output.stderr), (b"a".into(), b"b\n".into()));
        assert_eq!(describe(output.status), "exited with status 3");
    }

    #[test]
    fn a_background_child_does_not_hold_up_the_job() {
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
        let job = Supervised::new(shell("sleep 600"), &stop).silence(Duration::from_millis(50));
        assert!(job.capture().unwrap_err().is::<TimedOut>());
    }
}
