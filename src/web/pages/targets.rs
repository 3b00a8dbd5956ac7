//! A run's targets, each with its result and its log.

use maud::{Markup, html};

use super::parts::{self, Mark, prose};
use crate::model::{Report, RunId, TargetOutcome};

pub fn list(run: RunId, report: &Report) -> Markup {
    html! {
        ul.rows.marked.targets {
            @for target in report.named_targets() {
                @let mark = match target.outcome {
                    TargetOutcome::Waiting | TargetOutcome::Queued => Mark::Pending,
                    TargetOutcome::Running => Mark::Busy,
                    TargetOutcome::Stopped => Mark::Stopped,
                    TargetOutcome::Failed => Mark::Bad,
                    TargetOutcome::Verified => Mark::Good,
                };
                li {
                    (mark.icon())
                    span.name { (target.name) }
                    span.detail.lines {
                        (target.state())
                        @if target.step.is_some() { " · " a href={ (run) "/log/" (target.name) } { "Log" } }
                        @if let Some(failure) = &target.error { "\n" (prose(&failure.message)) }
                    }
                    span.figure { @if target.seconds > 0.0 { (parts::duration(target.seconds)) } }
                }
            }
        }
    }
}
