//! Runs mmdebstrap, which creates both kinds of root.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::secret::redact;
use debwright_base::stop::Stop;

/// The prefixes of the error lines of mmdebstrap and of the programs that start it.
const ERROR_PREFIXES: [&str; 3] = ["E: ", "bwrap: ", "unshare: "];
const MAX_QUOTED_ERRORS: usize = 5;

pub(crate) fn find() -> Result<PathBuf> {
    let missing =
        || Diagnostic::new("mmdebstrap is not installed").hint("install the package mmdebstrap");
    Ok(process::find("mmdebstrap").ok_or_else(missing)?)
}

/// Returns the options that every root of this suite is created with.
pub(crate) fn common_options(suite: &str) -> Vec<&'static str> {
    let mut options = vec!["--variant=apt", "--dpkgopt=force-unsafe-io"];
    // Installed systems of these releases have /bin and /lib as links into /usr, and packaging
    // relies on those links. mmdebstrap creates them by itself only for later releases.
    if ["buster", "bullseye", "focal", "jammy"].contains(&suite) {
        options.push("--include=usrmerge");
    }
    options
}

/// Runs a command that starts mmdebstrap, with the lines of `sources` as its input. A failure
/// quotes the first errors and carries `hints`.
pub(crate) fn run(
    command: Command,
    sources: &str,
    hints: Vec<String>,
    stop: &Stop,
    log: &mut dyn FnMut(&str),
) -> Result<()> {
    let mut errors = Vec::new();
    let process = Supervised::new(command, stop).input(sources.as_bytes());
    let status = process.silence_limit(Duration::from_hours(1)).stream(|line| {
        let line = redact(line);
        log(&line);
        let is_error = ERROR_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
        if is_error && errors.len() < MAX_QUOTED_ERRORS {
            errors.push(line);
        }
        Ok(())
    })?;
    if !status.success() {
        let message = format!("mmdebstrap {}:\n{}", process::describe(status), errors.join("\n"));
        bail!(hints.into_iter().fold(Diagnostic::new(message), Diagnostic::hint));
    }
    Ok(())
}
