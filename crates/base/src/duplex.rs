//! A child that we talk with through its input and output. No read or write outlasts a stop or
//! the child's silence, and the child ends with us, as every supervised one does.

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

/// Of its error output, the last bytes are kept.
const KEPT_ERRORS: usize = 4096;

pub struct Duplex {
    group: Group,
    status: Option<ExitStatus>,
    input: Option<PipeWriter>,
    output: PipeReader,
    errors: Option<PipeReader>,
    said: VecDeque<u8>,
    stop: Stop,
    /// How long a read or a write may get nowhere.
    pub silence: Duration,
    /// When the current exchange began, and how long it may take.
    limit: (Instant, Duration),
    /// How the talk has broken off, if it has.
    pub broken: Option<ErrorKind>,
}

impl Duplex {
    pub fn start(mut command: Command, silence: Duration, stop: &Stop) -> Result<Self> {
        let ((its_input, input), (output, its_output), (errors, its_errors)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        fcntl(&input, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        command.stdin(its_input).stdout(its_output).stderr(its_errors);
        Ok(Self {
            group: Group::spawn(command)?,
            status: None,
            input: Some(input),
            output,
            errors: Some(errors),
            said: VecDeque::new(),
            stop: stop.clone(),
            silence,
            limit: (Instant::now(), Duration::MAX),
            broken: None,
        })
    }

    /// Makes reads and writes fail once this much time has passed, even if bytes still flow.
    pub fn limit_talk(&mut self, limit: Duration) {
        self.limit = (Instant::now(), limit);
    }

    /// The limit, if it has passed.
    pub fn exceeded_limit(&self) -> Option<Duration> {
        let (began, limit) = self.limit;
        (began.elapsed() > limit).then_some(limit)
    }

    /// The end of its error output.
    pub fn said(&mut self) -> String {
        String::from_utf8_lossy(self.said.make_contiguous()).into_owned()
    }

    /// Waits a moment, and says whether a read would return at once.
    pub fn is_readable(&mut self) -> io::Result<bool> {
        Ok(self.is_ready(PollFlags::POLLIN)? || self.group.leader_has_ended())
    }

    fn is_ready(&mut self, wanted: PollFlags) -> io::Result<bool> {
        let pipe = match &self.input {
            Some(input) if wanted == PollFlags::POLLOUT => input.as_fd(),
            _ => self.output.as_fd(),
        };
        let mut polled = vec![PollFd::new(pipe, wanted)];
        polled.extend(self.errors.iter().map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        match poll(&mut polled, PollTimeout::try_from(POLL).map_err(io::Error::other)?) {
            Err(nix::Error::EINTR) => return Ok(false),
            other => other?,
        };
        let ready = Vec::from_iter(polled.iter().map(|fd| fd.any().unwrap_or(true)));
        if ready.get(1) == Some(&true) {
            self.read_errors()?;
        }
        Ok(ready[0])
    }

    fn read_errors(&mut self) -> io::Result<()> {
        let mut buffer = [0; 1 << 16];
        match self.errors.as_mut().map_or(Ok(0), |errors| errors.read(&mut buffer))? {
            0 => self.errors = None,
            count => self.said.extend(&buffer[count.saturating_sub(KEPT_ERRORS)..count]),
        }
        self.said.drain(..self.said.len().saturating_sub(KEPT_ERRORS));
        Ok(())
    }

    fn wait_until_ready(&mut self, wanted: PollFlags) -> io::Result<()> {
        let began = Instant::now();
        loop {
            self.stop.check().map_err(io::Error::other)?;
            if let Some(limit) = self.exceeded_limit() {
                return Err(io::Error::new(ErrorKind::TimedOut, TimedOut(limit)));
            }
            // Something that it has started may hold the pipes open for ever.
            let has_ended = self.group.leader_has_ended();
            if self.is_ready(wanted)? {
                return Ok(());
            } else if has_ended {
                return Err(ErrorKind::UnexpectedEof.into());
            } else if began.elapsed() > self.silence {
                return Err(io::Error::new(ErrorKind::TimedOut, TimedOut(self.silence)));
            }
        }
    }

    /// Closes its input, gives it `patience` to end by itself, and then ends it.
    pub fn end(&mut self, patience: Duration) -> Option<ExitStatus> {
        if self.input.take().is_some() {
            let (began, mut unwanted) = (Instant::now(), [0; 1 << 12]);
            loop {
                let has_ended = self.group.leader_has_ended();
                // It must not hang on a full pipe, and its last words are wanted.
                if self.is_ready(PollFlags::POLLIN).unwrap_or(false)
                    && !self.output.read(&mut unwanted).is_ok_and(|count| count > 0)
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                if has_ended || began.elapsed() >= patience {
                    break;
                }
            }
            self.status = self.group.end().ok();
        }
        self.status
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
    fn a_child_that_never_stops_talking_is_cut_off_at_the_limit() {
        let mut duplex =
            Duplex::start(Command::new("yes"), Duration::MAX, &Stop::default()).unwrap();
        duplex.limit_talk(Duration::from_millis(20));
        let error = io::copy(&mut duplex, &mut io::sink()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
    }
}
