//! Runs the host's apt in isolation, without the host's sources, packages, settings or hooks.
//!
//! This apt only resolves and downloads. [`crate::installer`] has the commands that install
//! packages into a throw-away root.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::secret::redact;
use debwright_base::stop::Stop;
use itertools::Itertools;

/// apt reads these settings before its command line, so they have to be in a file.
const ISOLATION: &str = r#"Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";"#;

const OPTIONS: [&str; 12] = [
    "Dir::State::status=/dev/null",
    "Dir::Etc::Trusted=none.gpg",
    "Dir::Etc::TrustedParts=keys",
    "Dir::Cache::pkgcache=",
    "Dir::Cache::srcpkgcache=",
    "Debug::NoLocking=true",
    "APT::Sandbox::User=root",
    "APT::Install-Recommends=false",
    "APT::Cmd::Pattern-Only=true",
    "APT::Update::Error-Mode=any",
    "APT::Get::Always-Include-Phased-Updates=true",
    "Acquire::Languages=none",
];

const MAX_FAILURE_LINES: usize = 8;

/// An apt that keeps everything in one directory: `sources.list`, `sources.list.d/`, the trusted
/// `keys/`, the package `lists/` and the downloaded `archives/`.
#[derive(Clone)]
pub struct Apt<'a> {
    directory: PathBuf,
    options: Vec<String>,
    working_directory: PathBuf,
    uses_host_settings: bool,
    timeout: Duration,
    stop: &'a Stop,
}

/// The reasons that apt has printed for a failure.
#[derive(Debug)]
pub struct AptFailure {
    /// The dependencies that apt cannot satisfy.
    pub unmet: Vec<String>,
    /// apt's errors and warnings.
    pub errors: Vec<String>,
}

impl<'a> Apt<'a> {
    pub fn is_installed() -> bool {
        process::find_in(SYSTEM_PATH, "apt-get").is_some()
    }

    /// Sets up the directory, unless that has been done before.
    pub fn new(directory: &Path, stop: &'a Stop) -> Result<Self> {
        for name in ["lists/partial", "archives/partial", "preferences.d", "sources.list.d", "keys"]
        {
            std::fs::create_dir_all(directory.join(name))?;
        }
        let config = directory.join("config");
        if fs::read_lossy(&config).ok().as_deref() != Some(ISOLATION) {
            std::fs::write(config, ISOLATION)?;
        }
        // apt's caches contain paths, so the paths must be the same on every invocation.
        let directory = directory.canonicalize()?;
        let directory_options = ["Etc", "State", "Cache", "Log"]
            .map(|name| format!("Dir::{name}={}", directory.display()));
        Ok(Self {
            options: OPTIONS.map(String::from).into_iter().chain(directory_options).collect(),
            working_directory: directory.clone(),
            uses_host_settings: false,
            directory,
            timeout: Duration::from_mins(10),
            stop,
        })
    }

    /// Sets one of apt's options, such as `Acquire::Retries`.
    #[must_use]
    pub fn option(mut self, name: &str, value: impl Display) -> Self {
        self.options.push(format!("{name}={value}"));
        self
    }

    /// Makes apt resolve for a client of the `native` architecture that also accepts packages of
    /// the `foreign` architecture.
    #[must_use]
    pub fn architectures(self, native: &str, foreign: &str) -> Self {
        self.option("APT::Architecture", native)
            .option("APT::Architectures", format!("{native},{foreign}"))
    }

    /// Makes apt read the host's `/etc/apt`, for its proxies, passwords and keys.
    #[must_use]
    pub(crate) fn with_host_settings(mut self) -> Self {
        self.options.retain(|option| !option.starts_with("Dir::Etc"));
        Self { uses_host_settings: true, ..self }
    }

    /// Sets the directory in which `apt-get download` puts its files.
    #[must_use]
    pub(crate) fn download_to(self, directory: &Path) -> Self {
        Self { working_directory: directory.to_owned(), ..self }
    }

    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs `apt-get` or `apt-cache`. The inner result is the program's output, or its reasons for
    /// failing.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<Result<String, AptFailure>> {
        let missing = || Diagnostic::new("apt is not installed").hint("install the package apt");
        let mut command = Command::new(process::find_in(SYSTEM_PATH, program).ok_or_else(missing)?);
        command.env_clear().env("PATH", SYSTEM_PATH).envs(proxy_variables());
        if !self.uses_host_settings {
            command.env("APT_CONFIG", self.directory.join("config"));
        }
        command.current_dir(&self.working_directory);
        command.args(self.options.iter().map(|option| format!("-o{option}")));
        command.arg("-q").args(arguments);

        let output = Supervised::new(command, self.stop).timeout(self.timeout).capture()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            return Ok(Ok(stdout.into_owned()));
        }
        Ok(Err(AptFailure::parse(&stdout, &String::from_utf8_lossy(&output.stderr))))
    }
}

impl AptFailure {
    fn parse(stdout: &str, stderr: &str) -> Self {
        let unmet = stdout.lines().skip_while(|line| !line.contains("unmet dependencies")).skip(1);
        let errors =
            stderr.lines().filter_map(|line| line.strip_prefix("E: ").or(line.strip_prefix("W: ")));
        Self { unmet: first_lines(unmet), errors: first_lines(errors) }
    }

    /// Returns the first few lines of the failure. All lines but the first are indented.
    pub fn text(&self) -> String {
        let mut lines = self.unmet.iter().chain(&self.errors).take(MAX_FAILURE_LINES);
        lines.join("\n  ")
    }
}

/// Returns the first few non-empty lines, trimmed and redacted.
fn first_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    lines
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(MAX_FAILURE_LINES)
        .map(redact)
        .collect()
}

/// Returns the variables from which apt learns of a proxy. Downloads inherit nothing else from the
/// environment of this process.
pub(crate) fn proxy_variables() -> Vec<(String, String)> {
    let read = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    ["http_proxy", "https_proxy", "no_proxy"].into_iter().filter_map(read).collect()
}
