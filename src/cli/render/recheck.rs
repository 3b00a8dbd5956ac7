//! Prints the result of `recheck`.

use anyhow::Result;
use debwright_engine::recheck::Rechecked;
use debwright_job::gates::INSTALL;
use debwright_model::{Check, CheckStatus};
use itertools::Itertools;
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::exit::Exit;

const MAX_LISTED_PACKAGES: usize = 20;

pub fn rechecked(releases: &[Rechecked], console: &Console) -> Result<Exit> {
    let is_ok = releases.iter().all(|release| !release.broken);
    console.result(&json!({ "ok": is_ok, "releases": releases }), || {
        releases.iter().map(describe).join("\n\n")
    })?;
    Ok(if is_ok { Exit::Done } else { Exit::Failed })
}

fn describe(release: &Rechecked) -> String {
    let Rechecked { project, version, channels, .. } = release;
    let is_untested = |check: &Check| check.name == INSTALL && check.status == CheckStatus::Skipped;
    let state = if release.broken {
        "is broken"
    } else if release.checks.iter().any(is_untested) {
        "passes the checks that can run here, but its installation is not tested"
    } else {
        "works"
    };
    let mut lines = vec![format!("{project} {version} in {} {state}.", channels.iter().join(", "))];
    if !release.changed_packages.is_empty() {
        let changes = release.describe_changes(MAX_LISTED_PACKAGES);
        lines.push(format!("Changed in the distribution: {changes}"));
    }
    for check in &release.checks {
        let text = format!("{} {}: {}{}", check.title(), check.status, check.detail, check.hints);
        lines.extend(text.lines().map(|line| format!("  {line}")));
    }
    lines.join("\n")
}
