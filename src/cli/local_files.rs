//! Looks at the caller's files before a command runs, since the daemon opens no path of a caller.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use debwright_base::error::Diagnostic;
use debwright_base::text::shell_quote;
use debwright_model::config::Config;
use debwright_repository::{Repository, check_export_directory};
use itertools::Itertools;

use crate::commands::{Command, RepoCommand};

/// The script travels in one argument of `sh -c`, which the kernel limits to 128 KiB.
const MAX_SCRIPT_SIZE: u64 = 64 << 10;

/// Checks the directory of an export, and puts the script of a bisection into its command.
pub fn prepare(command: &mut Command, config: &Config) -> Result<()> {
    match command {
        Command::Repo(RepoCommand::Export { out, .. }) => {
            check_export_directory(out, Repository::new(config).dir())
        }
        Command::Bisect(args) => {
            if let Some(line) = with_embedded_script(&args.command)? {
                args.command = vec![line];
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// If the command starts with the relative path of a script, returns a shell command that contains
/// that script and runs it with the same arguments.
fn with_embedded_script(command: &[String]) -> Result<Option<String>> {
    let (program, arguments) = match command {
        [line] if !Path::new(line).is_file() => {
            let (program, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            (program, rest.to_owned())
        }
        [program, rest @ ..] => (program.as_str(), rest.iter().map(shell_quote).join(" ")),
        [] => return Ok(None),
    };
    let path = Path::new(program);
    let is_explicit = program.starts_with("./") || program.starts_with("../");
    let is_local_file = path.is_relative() && program.contains('/') && path.is_file();
    if !is_explicit && !is_local_file {
        return Ok(None);
    }

    let cannot_read = || Diagnostic::usage(format!("cannot read the script {program}"));
    ensure!(
        path.metadata().with_context(cannot_read)?.len() <= MAX_SCRIPT_SIZE,
        Diagnostic::usage(format!("{program} is larger than 64 KiB"))
            .hint("add its directory to verify.read_only, and give its absolute path")
    );
    let script = BASE64_STANDARD.encode(std::fs::read(path).with_context(cannot_read)?);
    Ok(Some(format!(
        "script=$(mktemp) && echo {script} | base64 -d >\"$script\" && chmod +x \"$script\" && \
         \"$script\" {arguments}"
    )))
}
