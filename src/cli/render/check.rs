//! `check`.

use anyhow::Result;
use debwright_model::CheckStatus;

use crate::cli::console::{BAD, Console, GOOD, help_lines, table};
use crate::cli::display;
use crate::cli::exit::Exit;
use crate::commands::{Checked, Finding};

pub fn checked(checked: &Checked, console: &Console) -> Result<Exit> {
    let findings = &checked.findings;
    let failed =
        findings.iter().filter(|finding| finding.check.status == CheckStatus::Failed).count();
    console.result(&serde_json::json!({ "ok": failed == 0, "checks": findings }), || {
        let rows = findings.iter().map(|Finding { project, check }| {
            [
                display::or_dash(project),
                check.title(),
                display::check_status(check.status),
                check.detail.clone() + &help_lines(&check.hints),
            ]
        });
        let verdict = match failed {
            0 if !checked.has_projects => {
                format!("Next: add a project to {}", checked.config.display())
            }
            0 if findings.iter().any(|finding| finding.check.status != CheckStatus::Passed) => format!(
                "{GOOD}No problem found{GOOD:#}, but see what is skipped or warned of. Next: debwright release --dry-run"
            ),
            0 => format!(
                "{GOOD}Nothing stands in the way.{GOOD:#} Next: debwright release --dry-run"
            ),
            1 => format!("{BAD}1 problem.{BAD:#}"),
            many => format!("{BAD}{many} problems.{BAD:#}"),
        };
        format!("{}\n{verdict}", table(["PROJECT", "CHECK", "STATUS", ""], rows))
    })?;
    Ok(if checked.incomplete { Exit::Usage } else { Exit::done_if(failed == 0) })
}
