//! Starting `debwright job` through an executor, waiting for its first word, and ending it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, bail, ensure};
use debwright_base::duplex::Duplex;
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::{GRACE, Stop};
use debwright_base::text;
use debwright_base::users::caller;
use debwright_model::config::Executor;
use debwright_model::{ExecutorName, Placement};

use super::messages::{HELLO, VERSION};

/// All of our environment that srun or the command gets. The rest may hold secrets.
const PASSED_ON: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "XDG_RUNTIME_DIR",
    "SSH_AUTH_SOCK",
    "KUBECONFIG",
    // kubectl needs these two inside a cluster, and the proxy outside one.
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "DOCKER_HOST",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
];
/// Of what a login script may print before the job starts.
const MAX_PREAMBLE: u64 = 1 << 16;
/// What is said of a start that no waiting will mend, in small letters.
const LASTING: [&str; 9] = [
    "no such file",
    "not found",
    "permission denied",
    "host key verification",
    "invalid ",
    "unrecognized option",
    "can not be satisfied",
    "configuration is not available",
    "unknown option",
];

/// A job that had started has ended without a result.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StillQueued(String);

/// What a job is started with.
pub struct LaunchSpec<'a> {
    pub name: &'a ExecutorName,
    pub executor: &'a Executor,
    /// No two jobs at once have the same. It is a plain word.
    pub job_name: String,
    /// Whether the job's compile cache stays there, for the next of that name.
    pub is_kept: bool,
    /// How long it may wait for its start, and how long it may be silent from then on.
    pub patience: Duration,
    pub silence: Duration,
    /// How long one step may take there, however alive the job looks.
    pub longest_step: Duration,
    /// The directory on this machine that keeps the listings of roots.
    pub listings: PathBuf,
}

/// The command that carries a job. When this is dropped, the job ends.
pub struct Carrier {
    pub stream: BufReader<Duplex>,
    pub placement: Placement,
    /// Where it is Slurm's.
    job_name: Option<String>,
    /// Whether the job would end at once if its input did.
    pub is_idle: bool,
}

fn bare_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/");
    command.envs(std::env::vars_os().filter(|(name, _)| PASSED_ON.iter().any(|it| name == it)));
    command
}

fn command(LaunchSpec { executor, job_name, .. }: &LaunchSpec) -> Command {
    let mut command;
    if let Some([program, arguments @ ..]) = executor.command.as_deref() {
        command = bare_command(program.trim());
        command.args(arguments);
    } else {
        // Of two like options the later counts, so the user's can change only the first ones.
        command = bare_command("srun");
        command.args(["--nodes=1", "--propagate=NONE", "--chdir=/"]);
        command.args(executor.slurm.iter().flatten().map(|option| option.trim()));
        command.args(["--ntasks=1", "--unbuffered", "--export=NONE"]);
        command.arg(format!("--job-name={job_name}"));
        command.args(["/usr/bin/env", &format!("PATH={SYSTEM_PATH}")]);
    }
    command.args([executor.program.trim(), "job"]);
    command
}

/// srun takes its job along when it ends, unless it is killed while the job is queued.
fn cancel(job_name: &str) {
    let mut command = bare_command("scancel");
    command.args([format!("--name={job_name}"), format!("--user={}", nix::unistd::geteuid())]);
    let _ = Supervised::new(command, &Stop::default()).timeout(Duration::from_secs(5)).capture();
}

impl Carrier {
    /// Returns once a job of our own version has spoken. `on_queue` hears where it waits.
    pub fn start(
        ticket: &LaunchSpec,
        stop: &Stop,
        on_queue: &mut dyn FnMut(&Placement) -> Result<()>,
    ) -> Result<Self> {
        let job_name = ticket.executor.slurm.as_ref().map(|_| ticket.job_name.clone());
        job_name.iter().filter(|_| ticket.is_kept).for_each(|left_over| cancel(left_over));
        let duplex = Duplex::start(command(ticket), ticket.silence, stop);
        let duplex =
            duplex.map_err(|it| it.context(format!("cannot use the executor {}", ticket.name)))?;
        let placement = Placement { executor: ticket.name.clone(), node: None, job: None };
        let mut carrier =
            Self { stream: BufReader::new(duplex), placement, job_name, is_idle: false };

        let (began, mut preamble) = (Instant::now(), Vec::new());
        let version = loop {
            carrier.wait_in_queue(began, ticket.patience, stop, on_queue)?;
            let (start, room) = (preamble.len(), MAX_PREAMBLE - preamble.len() as u64);
            let read = (&mut carrier.stream).take(room).read_until(b'\n', &mut preamble);
            stop.check()?;
            let line = String::from_utf8_lossy(&preamble[start..]);
            match (line.strip_prefix(HELLO), read) {
                (Some(version), _) if line.ends_with('\n') => break version.trim().to_owned(),
                (_, Ok(1..)) => {}
                _ => return Err(carrier.not_started(ticket, &String::from_utf8_lossy(&preamble))),
            }
        };
        ensure!(
            version == VERSION,
            "the executor {} has another version of debwright, {}, and this is {VERSION}; install the same on both",
            ticket.name,
            text::line(&version, 100)
        );
        Ok(carrier)
    }

    fn wait_in_queue(
        &mut self,
        began: Instant,
        patience: Duration,
        stop: &Stop,
        on_queue: &mut dyn FnMut(&Placement) -> Result<()>,
    ) -> Result<()> {
        while self.stream.buffer().is_empty() && !self.stream.get_mut().is_readable()? {
            stop.check()?;
            if self.placement.job.is_none()
                && let Some(id) = queued_id(&self.stream.get_mut().said())
            {
                self.placement.job = Some(id);
                on_queue(&self.placement)?;
            }
            if began.elapsed() > patience {
                let (limit, said) = (humantime::format_duration(patience), self.last_words(""));
                let text = format!("the job was still {} after {limit}{said}", self.placement);
                bail!(Error::new(StillQueued(text)).with_kind(ErrorKind::Transient));
            }
        }
        Ok(())
    }

    fn last_words(&mut self, printed: &str) -> String {
        let said = self.stream.get_mut().said();
        let lines = printed.lines().chain(said.lines()).filter(|line| !line.trim().is_empty());
        let lines = Vec::from_iter(lines.map(|line| format!("\n  {}", text::line(line, 300))));
        match lines[lines.len().saturating_sub(6)..].concat() {
            text if text.is_empty() => text,
            text => format!(":{text}"),
        }
    }

    fn not_started(&mut self, ticket: &LaunchSpec, printed: &str) -> Error {
        let how = self.stream.get_mut().end(GRACE).map_or_else(String::new, process::describe);
        let (name, program, said) =
            (ticket.name, ticket.executor.program.trim(), self.last_words(printed));
        let text =
            format!("the executor {name} did not start `{program} job`; its command {how}{said}");
        let has = |sign: &str| said.to_lowercase().contains(sign);
        if has("user not found") || has("invalid user id") {
            anyhow!("{text}\n{}", user_advice())
        } else if has(&program.to_lowercase()) && (has("no such file") || has("not found")) {
            anyhow!("{text}\nInstall debwright there, or give its path as executor.{name}.program.")
        } else if LASTING.into_iter().any(has) || !printed.trim().is_empty() {
            anyhow!(text)
        } else {
            Diagnostic::transient(text).into()
        }
    }

    /// If the stream has broken off, that is the cause. Exit statuses say nothing: srun's is 0 when
    /// its node has died.
    pub fn explain(&mut self, error: Error, stop: &Stop) -> Error {
        if let Err(stopped) = stop.check() {
            return stopped.into();
        }
        let duplex = self.stream.get_mut();
        let how = match duplex.broken {
            None => return error,
            Some(io::ErrorKind::TimedOut) => match duplex.exceeded_limit() {
                Some(limit) => {
                    format!("did not finish a step in {}", humantime::format_duration(limit))
                }
                None => format!("was silent for {}", humantime::format_duration(duplex.silence)),
            },
            // srun succeeds even when its node dies.
            Some(_) => match duplex.end(GRACE).filter(|status| !status.success()) {
                Some(status) => format!("{}, without a result", process::describe(status)),
                None => "ended without a result".to_owned(),
            },
        };
        let text = format!("the job {} {how}{}", self.placement.place(), self.last_words(""));
        // Another attempt would run into the same limit.
        if self.job_name.is_some() && self.stream.get_mut().said().contains("DUE TO TIME LIMIT") {
            return anyhow!(
                "{text}\nSlurm ended the job at its time limit. Add a longer one, such as \"--time=4:00:00\", to executor.{}.slurm, or use another partition.",
                self.placement.executor
            );
        }
        Error::new(Lost(text)).with_kind(ErrorKind::Transient)
    }
}

/// From "srun: job 17 queued and waiting for resources".
fn queued_id(said: &str) -> Option<String> {
    let id = said.split_once(" queued and waiting")?.0.rsplit(' ').next()?;
    id.parse::<u64>().ok().map(|id| id.to_string())
}

pub fn user_advice() -> String {
    let (name, id) = (caller(), nix::unistd::geteuid());
    format!("Slurm runs jobs as the user {name}, so every node needs that user, with the id {id}.")
}

impl Drop for Carrier {
    fn drop(&mut self) {
        // A job that runs stops its build and tidies up when its input ends.
        let patience = if self.placement.node.is_some() { 3 * GRACE } else { Duration::ZERO };
        let status = self.stream.get_mut().end(patience);
        if !(self.is_idle && status.is_some_and(|status| status.success())) {
            self.job_name.iter().for_each(|name| cancel(name));
        }
    }
}
