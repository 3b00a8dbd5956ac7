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
    was_paused: bool,
    still_paused: &[Automation],
    console: &Console,
) -> Result<Exit> {
    let object = match automation {
        Automation::Releases(line) => {
            json!({ "project": line.project, "branch": line.branch, "paused": reason })
        }
        Automation::PromotionsInto(channel) => json!({ "channel": channel, "paused": reason }),
    };
    console.result(&object, || {
        if reason.is_some() {
            return format!(
                "The {automation} are paused. To resume them, run `{}`.",
                automation.unpause_command()
            );
        }
        let mut text = if was_paused {
            format!("The {automation} are no longer paused. This does not start a run.")
        } else {
            format!("The {automation} were not paused.")
        };
        for other in still_paused {
            text += &format!("\nThe {other} stay paused until `{}`.", other.unpause_command());
        }
        text
    })?;
    Ok(Exit::Done)
}
