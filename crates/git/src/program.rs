//! Starts the `git` program so that it never prompts, and keeps what a server said.

use std::process::{Command, Output};

/// What a hook or a parent git leaves in the environment to point at its own repository.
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
const MAX_SAID_LINES: usize = 20;

/// Git with the operator's config, for talking to servers.
pub fn git() -> Command {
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
    // Without GIT_ASKPASS git would fall back to this, which opens a window.
    command.env_remove("SSH_ASKPASS");
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"]);
    command
}

/// Git with no config but the repository's, so that line endings and filters are the same anywhere.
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

/// Standard error without progress meters and hints, redacted, and indented on lines of its own.
pub fn said(output: &Output) -> String {
    let text = debwright_base::secret::redact(&String::from_utf8_lossy(&output.stderr));
    let noise = |line: &str| {
        line.is_empty()
            || line == "remote:"
            || line.starts_with("hint:")
            || line.ends_with(", done.")
            || line.contains("% (")
            || ["Total ", "remote: Total ", "Delta compression"]
                .iter()
                .any(|start| line.starts_with(start))
    };
    let lines: Vec<&str> =
        text.split(['\n', '\r']).map(str::trim).filter(|line| !noise(line)).collect();
    let kept = &lines[lines.len().saturating_sub(MAX_SAID_LINES)..];
    let shown: String = kept
        .iter()
        .map(|line| format!("\n  {:.500}", line.replace(char::is_control, " ")))
        .collect();
    if shown.is_empty() {
        format!(" git {}", debwright_base::process::describe(output.status))
    } else {
        shown
    }
}
