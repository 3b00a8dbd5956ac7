//! Produces a package's maintainer scripts: those of the config, plus the lines that the package
//! itself requires.

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_model::config::package::Script;

use crate::checkout;
use crate::draft::{Draft, Role};
use crate::request::Request;
use crate::upgrade::Upgrade;

/// Removes the byte code that Python has written next to the modules since their installation.
const PYTHON_CLEANUP: &str = "! command -v py3clean >/dev/null || py3clean -p";

/// Returns the content of each maintainer script that the package has.
pub(crate) fn all(
    request: &Request,
    draft: &Draft,
    upgrade: &Upgrade,
) -> Result<Vec<(Script, Vec<u8>)>> {
    let mut scripts = Vec::new();
    for &script in Script::ALL {
        let mut lines = upgrade.script_lines();
        if script == Script::Prerm && draft.role == Role::Python {
            lines.push(format!("{PYTHON_CLEANUP} {}", draft.name));
        }
        let integration = draft.integration.script_lines(script, &draft.name);
        let context = || format!("the {script} script of {}", draft.name);
        let Some(path) = draft.settings.scripts.get(&script) else {
            lines.extend(integration);
            if !lines.is_empty() {
                scripts.push((script, format!("#!/bin/sh\nset -e\n{}\n", lines.join("\n")).into()));
            }
            continue;
        };

        let mut bytes =
            as_unix_text(&checkout::read(request.source_directory, path).with_context(context)?);
        let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
        ensure!(
            first_line.starts_with(b"#!") && !first_line.contains(&b'\r'),
            "{}, {}, must start with a line such as #!/bin/sh",
            context(),
            path.display()
        );
        // A script in another language has to run these commands itself. The gates check the
        // result.
        if shell_of(&String::from_utf8_lossy(first_line)).is_some() {
            bytes = with_lines(&bytes, lines, &integration);
        } else if !integration.is_empty() {
            let message = format!(
                "{}, {}, is not a shell script, so the commands for the package's services, users \
                 or modules cannot be added",
                context(),
                path.display()
            );
            bail!(Diagnostic::new(message).hint("make it a shell script that calls your program"));
        }
        scripts.push((script, bytes));
    }
    Ok(scripts)
}

/// Inserts `first` after a shell script's first line. `integration` follows the line `#DEBHELPER#`,
/// or follows `first` if there is no such line.
fn with_lines(script: &[u8], mut first: Vec<String>, integration: &[String]) -> Vec<u8> {
    let checked = |line: &String| format!("{line} || exit").into_bytes();
    let mut lines: Vec<Vec<u8>> = script.split(|&byte| byte == b'\n').map(Vec::from).collect();
    match lines.iter().position(|line| line.trim_ascii() == b"#DEBHELPER#") {
        Some(index) => drop(lines.splice(index + 1..index + 1, integration.iter().map(checked))),
        None => first.extend_from_slice(integration),
    }
    lines.splice(1..1, first.iter().map(checked));
    lines.join(&b'\n')
}

/// Removes a byte order mark and CRLF line endings. A shell treats a carriage return as part of a
/// word, and a package whose prerm fails cannot be removed.
fn as_unix_text(script: &[u8]) -> Vec<u8> {
    let script = script.strip_prefix("\u{feff}".as_bytes()).unwrap_or(script);
    let lines = script.split(|&byte| byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect::<Vec<_>>().join(&b'\n')
}

/// Returns the shell that a script's first line names, if any.
pub fn shell_of(first_line: &str) -> Option<&str> {
    first_line.split([' ', '\t', '/']).find(|word| ["sh", "bash", "dash"].contains(word))
}
