//! A package's maintainer scripts: the config's, with the lines that the package itself needs.

use anyhow::{Context, Result, ensure};

use super::checkout;
use super::draft::{Draft, Role};
use super::request::Request;
use super::upgrade::Upgrade;
use crate::config::package::Script;

/// Removes the byte code that Python has written beside the modules since.
const PYTHON_CLEANUP: &str = "! command -v py3clean >/dev/null || py3clean -p";

pub fn all(request: &Request, draft: &Draft, upgrade: &Upgrade) -> Result<Vec<(Script, Vec<u8>)>> {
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
        let mut bytes = checkout::read(request.files, path).with_context(context)?;
        let first_line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
        ensure!(
            first_line.starts_with(b"#!") && !first_line.ends_with(b"\r"),
            "{}, {}, must start with a line such as #!/bin/sh and have Unix line endings",
            context(),
            path.display()
        );
        // A script in another language has to do this itself, and the gates see whether it does.
        if is_shell(&String::from_utf8_lossy(first_line)) {
            let ours: String = lines.iter().map(|line| format!("\n{line} || exit")).collect();
            let at = first_line.len();
            bytes.splice(at..at, ours.into_bytes());
        }
        scripts.push((script, bytes));
    }
    Ok(scripts)
}

fn is_shell(first_line: &str) -> bool {
    first_line.split([' ', '\t', '/']).any(|word| ["sh", "bash", "dash"].contains(&word))
}
