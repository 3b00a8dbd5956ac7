//! Sets up the `git` program so that it never prompts, and formats its error output.

use std::process::{Command, Output};

use debwright_base::process;
use debwright_base::secret::redact;

/// The variables through which a hook or a parent git process selects its own repository.
const REPOSITORY_VARIABLES: [&str; 10] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
];
const MAX_STDERR_LINES: usize = 20;

/// Returns a git command that uses the operator's config, for contacting servers.
pub(crate) fn git() -> Command {
    let mut command = Command::new("git");
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    command.envs([
        ("GIT_TERMINAL_PROMPT", "0"),
        ("SSH_ASKPASS_REQUIRE", "never"),
        ("GCM_INTERACTIVE", "never"),
        ("LC_ALL", "C"),
    ]);
    // Without GIT_ASKPASS, git would fall back to SSH_ASKPASS, which opens a window.
    command.env_remove("SSH_ASKPASS");
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"]);
    command
}

/// Returns a git command that uses only the repository's own config, so that line endings and
/// filters are the same on every machine.
pub fn plain_git() -> Command {
    let mut command = git();
    for name in
        ["GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"]
    {
        command.env_remove(name);
    }
    command.envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
        ("HOME", "/nonexistent"),
    ]);
    command
}

/// Formats the end of git's standard error so that it can follow a colon in a message. Each line is
/// redacted and indented. If no useful line remains, the result describes the exit status.
pub(crate) fn format_stderr(output: &Output) -> String {
    let text = redact(&String::from_utf8_lossy(&output.stderr));
    let lines: Vec<&str> =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !is_noise(line)).collect();
    if lines.is_empty() {
        return format!(" git {}", process::describe(output.status));
    }
    let last_lines = &lines[lines.len().saturating_sub(MAX_STDERR_LINES)..];
    last_lines
        .iter()
        .map(|line| format!("\n  {:.500}", line.replace(char::is_control, " ")))
        .collect()
}

/// Returns whether a line of git's output is blank, a hint, or part of a progress meter.
fn is_noise(line: &str) -> bool {
    const PREFIXES: [&str; 4] = ["hint:", "Total ", "remote: Total ", "Delta compression"];
    line.is_empty()
        || line == "remote:"
        || line.ends_with(", done.")
        || line.contains("% (")
        || PREFIXES.iter().any(|prefix| line.starts_with(prefix))
}
