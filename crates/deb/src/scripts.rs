//! Produces a package's maintainer scripts: those of the config, plus the lines that the package
//! itself requires.

use anyhow::{Context, Result, ensure};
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
        let context = || format!("the {script} script of {}", draft.name);
        let Some(path) = draft.settings.scripts.get(&script) else {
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
            let inserted: String = lines.iter().map(|line| format!("\n{line} || exit")).collect();
            let position = first_line.len();
            bytes.splice(position..position, inserted.into_bytes());
        }
        scripts.push((script, bytes));
    }
    Ok(scripts)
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
