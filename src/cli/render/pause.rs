//! Prints the results of `pause` and `unpause`.

use anyhow::Result;
use debwright_engine::journal::Automation;
use serde_json::json;

use crate::cli::console::Console;
use crate::cli::exit::Exit;

/// `reason` is `None` after an unpause.
pub fn paused(
    automation: &Automation,
    reason: Option<&str>,
    is_project_paused: bool,
    console: &Console,
) -> Result<Exit> {
    let object = match automation {
        Automation::Releases(line) => {
            json!({ "project": line.project, "branch": line.branch, "paused": reason })
        }
        Automation::PromotionsInto(channel) => json!({ "channel": channel, "paused": reason }),
    };
    let resume = format!("To resume them, run `{}`.", automation.unpause_command());
    console.result(&object, || match (automation, reason) {
        (Automation::Releases(line), Some(_)) => {
            format!("Automatic releases of {line} are paused. {resume}")
        }
        (Automation::Releases(line), None) if is_project_paused => format!(
            "{line} has no pause of its own now, but stays paused until `debwright unpause {}`.",
            line.project
        ),
        (Automation::Releases(line), None) => {
            format!("{line} is no longer paused. This does not start a release.")
        }
        (Automation::PromotionsInto(channel), Some(_)) => {
            format!("Scheduled promotions into {channel} are paused. {resume}")
        }
        (Automation::PromotionsInto(channel), None) => {
            format!("Promotions into {channel} resume at the next scheduled time.")
        }
    })?;
    Ok(Exit::Done)
}
