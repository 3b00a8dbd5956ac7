//! Two-way communication with a child process through its standard input and output.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::process::{Group, TimedOut};
use crate::stop::{POLL, Stop};

/// How many bytes to keep from the end of the child's standard error.
const STDERR_TAIL_BYTES: usize = 4096;

/// A child process that implements [`Read`] and [`Write`].
///
/// Reads and writes fail when a stop is requested or the child is silent for too long. Like every
/// supervised process, the child is killed when this process dies.
pub struct Duplex {
    group: Group,
    status: Option<ExitStatus>,
    input: Option<PipeWriter>,
    output: PipeReader,
    stderr: Option<PipeReader>,
    stderr_tail: VecDeque<u8>,
    stop: Stop,
    /// How long a read or a write may wait without progress.
    pub silence_limit: Duration,
    /// When the current exchange began.
    exchange_began: Instant,
    /// How long the current exchange may take.
    exchange_limit: Duration,
    /// The kind of error that has broken the connection, if any.
    pub broken: Option<ErrorKind>,
}

impl Duplex {
    /// Starts `command` with pipes for all three standard streams.
    pub fn start(mut command: Command, silence: Duration, stop: &Stop) -> Result<Self> {
        let (child_stdin, input) = io::pipe()?;
        let (output, child_stdout) = io::pipe()?;
        let (stderr, child_stderr) = io::pipe()?;
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        command.stdin(child_stdin).stdout(child_stdout).stderr(child_stderr);

        Ok(Self {
            group: Group::spawn(command)?,
            status: None,
            input: Some(input),
            output,
            stderr: Some(stderr),
            stderr_tail: VecDeque::new(),
            stop: stop.clone(),
            silence_limit: silence,
            exchange_began: Instant::now(),
            exchange_limit: Duration::MAX,
            broken: None,
        })
    }

    /// Makes reads and writes fail once this much time has passed, even if bytes still flow.
    pub fn limit_exchange(&mut self, limit: Duration) {
        self.exchange_began = Instant::now();
        self.exchange_limit = limit;
    }

    /// Returns the limit set by [`Self::limit_exchange`], if that much time has passed.
    pub fn exceeded_limit(&self) -> Option<Duration> {
        (self.exchange_began.elapsed() > self.exchange_limit).then_some(self.exchange_limit)
    }

    /// Returns the end of the child's standard error.
    pub fn stderr_tail(&mut self) -> String {
        String::from_utf8_lossy(self.stderr_tail.make_contiguous()).into_owned()
    }

    /// Waits briefly, and returns whether a read would complete without blocking.
    pub fn is_readable(&mut self) -> io::Result<bool> {
        Ok(self.is_ready(PollFlags::POLLIN)? || self.group.leader_has_ended())
    }

    /// Waits briefly for `event`: `POLLOUT` on the input pipe, or `POLLIN` on the output pipe. Also
    /// collects pending standard error.
    fn is_ready(&mut self, event: PollFlags) -> io::Result<bool> {
        let pipe = match &self.input {
            Some(input) if event == PollFlags::POLLOUT => input.as_fd(),
            _ => self.output.as_fd(),
        };
        let mut polled = vec![PollFd::new(pipe, event)];
        if let Some(stderr) = &self.stderr {
            polled.push(PollFd::new(stderr.as_fd(), PollFlags::POLLIN));
        }
        match poll(&mut polled, PollTimeout::try_from(POLL).map_err(io::Error::other)?) {
            Err(nix::Error::EINTR) => return Ok(false),
            other => other?,
        };

        let ready: Vec<bool> = polled.iter().map(|fd| fd.any().unwrap_or(true)).collect();
        if ready.get(1) == Some(&true) {
            self.read_stderr()?;
        }
        Ok(ready[0])
    }

    fn read_stderr(&mut self) -> io::Result<()> {
        let Some(stderr) = &mut self.stderr else { return Ok(()) };
        let mut buffer = [0; 1 << 16];
        match stderr.read(&mut buffer)? {
            0 => self.stderr = None,
            count => {
                self.stderr_tail.extend(&buffer[count.saturating_sub(STDERR_TAIL_BYTES)..count]);
            }
        }
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES));
        Ok(())
    }

    fn wait_until_ready(&mut self, event: PollFlags) -> io::Result<()> {
        let began = Instant::now();
        loop {
            self.stop.check().map_err(io::Error::other)?;
            if let Some(limit) = self.exceeded_limit() {
                return Err(io::Error::new(ErrorKind::TimedOut, TimedOut(limit)));
            }
            // A descendant of the child may keep the pipes open after the child has exited.
            let has_ended = self.group.leader_has_ended();
            if self.is_ready(event)? {
                return Ok(());
            } else if has_ended {
                return Err(ErrorKind::UnexpectedEof.into());
            } else if began.elapsed() > self.silence_limit {
                return Err(io::Error::new(ErrorKind::TimedOut, TimedOut(self.silence_limit)));
            }
        }
    }

    /// Closes the child's input and waits up to `grace_period` for the child to exit. Then
    /// terminates the whole process group, and returns the exit status.
    pub fn terminate(&mut self, grace_period: Duration) -> Option<ExitStatus> {
        if self.input.take().is_some() {
            self.wait_for_exit(grace_period);
            self.status = self.group.end().ok();
        }
        self.status
    }

    /// Waits up to `limit` for the child to exit. Both outputs are read meanwhile, so that the
    /// child cannot block on a full pipe and its last error messages are kept.
    fn wait_for_exit(&mut self, limit: Duration) {
        let began = Instant::now();
        let mut discarded = [0; 1 << 12];
        loop {
            let has_ended = self.group.leader_has_ended();
            if self.is_ready(PollFlags::POLLIN).unwrap_or(false)
                && !self.output.read(&mut discarded).is_ok_and(|count| count > 0)
            {
                // A closed pipe is always ready, so the loop would otherwise spin.
                std::thread::sleep(Duration::from_millis(5));
            }
            if has_ended || began.elapsed() >= limit {
                break;
            }
        }
    }
}

impl Read for Duplex {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.wait_until_ready(PollFlags::POLLIN).and_then(|()| self.output.read(buffer));
        match &read {
            Ok(0) => self.broken = Some(ErrorKind::UnexpectedEof),
            Ok(_) => {}
            Err(error) => self.broken = Some(error.kind()),
        }
        read
    }
}

impl Write for Duplex {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self
            .wait_until_ready(PollFlags::POLLOUT)
            .and_then(|()| self.input.as_mut().ok_or(ErrorKind::BrokenPipe)?.write(bytes));
        written.inspect_err(|error| self.broken = Some(error.kind()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_with_endless_output_times_out_at_the_limit() {
        let mut duplex =
            Duplex::start(Command::new("yes"), Duration::MAX, &Stop::default()).unwrap();
        duplex.limit_exchange(Duration::from_millis(20));
        let error = io::copy(&mut duplex, &mut io::sink()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
