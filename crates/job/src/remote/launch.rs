//! Starts `debwright job` through an executor, waits for its first line, and ends it.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail};
use debwright_base::duplex::Duplex;
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::{GRACE, Stop};
use debwright_base::text;
use debwright_base::users::caller;
use debwright_model::config::Executor;
use debwright_model::{ExecutorName, Placement};
use nix::unistd::geteuid;

use super::messages::{HELLO, VERSION};

/// The only environment variables that srun or the executor's command inherits. The others may
/// contain secrets.
const INHERITED_VARIABLES: [&str; 18] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "XDG_RUNTIME_DIR",
    "SSH_AUTH_SOCK",
    "KUBECONFIG",
    // kubectl needs these two inside a cluster, and the proxy settings outside a cluster.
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
/// How many bytes a login script may print before the job starts.
const MAX_PREAMBLE: u64 = 1 << 16;
/// Lower-case fragments of the error output which show that a failure to start is not transient.
const PERMANENT_FAILURES: [&str; 9] = [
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

/// A job has not left the queue in time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StillQueued(String);

/// Describes how to start a job on an executor.
pub struct LaunchSpec<'a> {
    pub name: &'a ExecutorName,
    pub executor: &'a Executor,
    /// A plain word that no other running job has as its name.
    pub job_name: String,
    /// Whether the executor keeps the compile cache for the next job with the same name.
    pub is_kept: bool,
    /// How long the job may wait for its start.
    pub start_timeout: Duration,
    /// How long the job may be silent once it has started.
    pub silence_timeout: Duration,
    /// How long one step may take, even if the job keeps sending heartbeats.
    pub step_timeout: Duration,
    /// The local directory that caches the listings of roots.
    pub listings: PathBuf,
}

/// The local process, such as srun or ssh, through which a job runs. Dropping it ends the job.
pub(crate) struct JobProcess {
    pub stream: BufReader<Duplex>,
    pub placement: Placement,
    /// The job's name, if it runs under Slurm.
    slurm_job_name: Option<String>,
    /// Whether the job is waiting for a request, and would exit as soon as its input ends.
    pub is_idle: bool,
}

/// Creates a command that has only the [`INHERITED_VARIABLES`].
fn clean_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir("/");
    for (name, value) in std::env::vars_os() {
        if INHERITED_VARIABLES.iter().any(|inherited| name == *inherited) {
            command.env(name, value);
        }
    }
    command
}

/// Returns the command that runs `debwright job` on the executor.
fn launch_command(LaunchSpec { executor, job_name, .. }: &LaunchSpec) -> Command {
    let mut command;
    if let Some([program, arguments @ ..]) = executor.command.as_deref() {
        command = clean_command(program.trim());
        command.args(arguments);
    } else {
        // srun uses the last of repeated options, so the user can override only the first group.
        command = clean_command("srun");
        command.args(["--nodes=1", "--propagate=NONE", "--chdir=/"]);
        command.args(executor.slurm.iter().flatten().map(|option| option.trim()));
        command.args(["--ntasks=1", "--unbuffered", "--export=NONE"]);
        command.arg(format!("--job-name={job_name}"));
        command.args(["/usr/bin/env", &format!("PATH={SYSTEM_PATH}")]);
    }
    command.args([executor.program.trim(), "job"]);
    command
}

/// Cancels a Slurm job. srun normally does that when it exits, but not if it is killed while the
/// job is queued.
fn cancel(job_name: &str) {
    let mut command = clean_command("scancel");
    command.args([format!("--name={job_name}"), format!("--user={}", geteuid())]);
    let _ = Supervised::new(command, &Stop::default()).timeout(Duration::from_secs(5)).capture();
}

impl JobProcess {
    /// Starts a job, and returns once it has identified itself as the same version of debwright.
    /// `on_queue` is called when the job enters Slurm's queue.
    pub(crate) fn start(
        spec: &LaunchSpec,
        stop: &Stop,
        on_queue: &mut dyn FnMut(&Placement) -> Result<()>,
    ) -> Result<Self> {
        let slurm_job_name = spec.executor.slurm.is_some().then(|| spec.job_name.clone());
        // An earlier run may have left a job with this name behind.
        if let Some(name) = &slurm_job_name
            && spec.is_kept
        {
            cancel(name);
        }
        let duplex = Duplex::start(launch_command(spec), spec.silence_timeout, stop)
            .with_context(|| format!("cannot use the executor {}", spec.name))?;
        let placement = Placement { executor: spec.name.clone(), node: None, job: None };
        let mut job =
            Self { stream: BufReader::new(duplex), placement, slurm_job_name, is_idle: false };

        let started = Instant::now();
        let mut preamble = Vec::new();
        let version = loop {
            job.wait_in_queue(started, spec.start_timeout, stop, on_queue)?;
            let start = preamble.len();
            let room = MAX_PREAMBLE - start as u64;
            let read = (&mut job.stream).take(room).read_until(b'\n', &mut preamble);
            stop.check()?;
            let line = String::from_utf8_lossy(&preamble[start..]);
            match (line.strip_prefix(HELLO), read) {
                (Some(version), _) if line.ends_with('\n') => break version.trim().to_owned(),
                (_, Ok(1..)) => {}
                _ => return Err(job.not_started(spec, &String::from_utf8_lossy(&preamble))),
            }
        };

        if version != VERSION {
            let message = format!(
                "the executor {} has another version of debwright, {}, and this is {VERSION}",
                spec.name,
                text::line(&version, 100)
            );
            bail!(Diagnostic::new(message).hint("install the same version on both machines"));
        }
        Ok(job)
    }

    /// Waits until the job has produced output, or fails once `timeout` has passed since `started`.
    fn wait_in_queue(
        &mut self,
        started: Instant,
        timeout: Duration,
        stop: &Stop,
        on_queue: &mut dyn FnMut(&Placement) -> Result<()>,
    ) -> Result<()> {
        while self.stream.buffer().is_empty() && !self.stream.get_mut().is_readable()? {
            stop.check()?;
            if self.placement.job.is_none()
                && let Some(id) = queued_id(&self.stream.get_mut().stderr_tail())
            {
                self.placement.job = Some(id);
                on_queue(&self.placement)?;
            }
            if started.elapsed() > timeout {
                let limit = humantime::format_duration(timeout);
                let output = self.quote_last_lines("");
                let message = format!("the job was still {} after {limit}{output}", self.placement);
                bail!(Error::new(StillQueued(message)).with_kind(ErrorKind::Transient));
            }
        }
        Ok(())
    }

    /// Formats the last lines of `stdout` and of the error output for the end of a message.
    fn quote_last_lines(&mut self, stdout: &str) -> String {
        let stderr = self.stream.get_mut().stderr_tail();
        let lines: Vec<_> = stdout
            .lines()
            .chain(stderr.lines())
            .filter(|line| !line.trim().is_empty())
            .map(|line| format!("\n  {}", text::line(line, 300)))
            .collect();
        if lines.is_empty() {
            return String::new();
        }
        format!(":{}", lines[lines.len().saturating_sub(6)..].concat())
    }

    /// Returns the error for a command that has ended without starting the job.
    fn not_started(&mut self, spec: &LaunchSpec, stdout: &str) -> Error {
        let outcome =
            self.stream.get_mut().terminate(GRACE).map(process::describe).unwrap_or_default();
        let name = spec.name;
        let program = spec.executor.program.trim();
        let output = self.quote_last_lines(stdout);
        let message = format!(
            "the executor {name} did not start `{program} job`; its command {outcome}{output}"
        );

        let output = output.to_lowercase();
        let mentions = |fragment: &str| output.contains(fragment);
        let is_program_missing = mentions(&program.to_lowercase())
            && (mentions("no such file") || mentions("not found"));
        let diagnostic = if mentions("user not found") || mentions("invalid user id") {
            Diagnostic::new(message).hint(slurm_user_requirement())
        } else if is_program_missing {
            Diagnostic::new(message).hint(format!(
                "install debwright on the executor, or set executor.{name}.program to its path"
            ))
        } else if PERMANENT_FAILURES.into_iter().any(mentions) || !stdout.trim().is_empty() {
            Diagnostic::new(message)
        } else {
            Diagnostic::transient(message)
        };
        diagnostic.into()
    }

    /// Replaces an error with its real cause if the connection has broken. The exit status alone
    /// does not show that, because srun exits with 0 when its node has died.
    pub(crate) fn explain(&mut self, error: Error, stop: &Stop) -> Error {
        if let Err(stopped) = stop.check() {
            return stopped.into();
        }
        let duplex = self.stream.get_mut();
        let outcome = match duplex.broken {
            None => return error,
            Some(io::ErrorKind::TimedOut) => match duplex.exceeded_limit() {
                Some(limit) => {
                    format!("did not finish a step in {}", humantime::format_duration(limit))
                }
                None => {
                    format!("was silent for {}", humantime::format_duration(duplex.silence_limit))
                }
            },
            // srun succeeds even when its node dies.
            Some(_) => match duplex.terminate(GRACE).filter(|status| !status.success()) {
                Some(status) => format!("{}, without a result", process::describe(status)),
                None => "ended without a result".to_owned(),
            },
        };
        let output = self.quote_last_lines("");
        let message = format!("the job {} {outcome}{output}", self.placement.location());

        // This failure is not transient, because another attempt would run into the same limit.
        let has_hit_time_limit = self.slurm_job_name.is_some()
            && self.stream.get_mut().stderr_tail().contains("DUE TO TIME LIMIT");
        if has_hit_time_limit {
            let hint = format!(
                "add a longer time limit, such as \"--time=4:00:00\", to executor.{}.slurm, or use \
                 another partition",
                self.placement.executor
            );
            let message = format!("{message}\nSlurm ended the job at its time limit");
            return Diagnostic::new(message).hint(hint).into();
        }
        Error::new(Lost(message)).with_kind(ErrorKind::Transient)
    }
}

/// Extracts the job id from a line such as "srun: job 17 queued and waiting for resources".
fn queued_id(stderr: &str) -> Option<String> {
    let id = stderr.split_once(" queued and waiting")?.0.rsplit(' ').next()?;
    id.parse::<u64>().ok().map(|id| id.to_string())
}

/// Explains which user Slurm's nodes must have.
pub(crate) fn slurm_user_requirement() -> String {
    let name = caller();
    let id = geteuid();
    format!("every node needs the user {name} with the id {id}, because Slurm runs jobs as {name}")
}

impl Drop for JobProcess {
    fn drop(&mut self) {
        // A running job needs time to stop its build and clean up after its input has ended.
        let grace_period = if self.placement.node.is_some() { 3 * GRACE } else { Duration::ZERO };
        let status = self.stream.get_mut().terminate(grace_period);
        let has_ended_cleanly = self.is_idle && status.is_some_and(|status| status.success());
        if let Some(name) = &self.slurm_job_name
            && !has_ended_cleanly
        {
            cancel(name);
        }
    }
}
