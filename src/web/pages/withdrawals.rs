//! Telling that a release was withdrawn, and how its clients get away from it.

use debwright_engine::queries::releases::{ChannelState, InChannel};
use debwright_model::ProjectName;
use debwright_model::version::Version;
use maud::{Markup, html};

use super::parts::{self, Mark};
use super::view::View;

pub fn notices<'a>(
    view: &View,
    project: &ProjectName,
    version: &Version,
    channels: impl IntoIterator<Item = &'a InChannel>,
) -> Markup {
    let script = |command: &str| format!("sudo apt-get update\nsudo {command}\n");
    html! {
        @for channel in channels.into_iter().filter(|it| it.state == ChannelState::Withdrawn) {
            div.notice.warn.withdrawn {
                (Mark::Back.icon())
                div {
                    p { strong { (view.named_version(project, version)) " was withdrawn from " (channel.name) "." } }
                    @if let Some(downgrade) = &channel.downgrade {
                        @if downgrade.replaced_by.as_ref() > Some(version) {
                            p { "Clients that have it get a later release with their next upgrade." }
                        } @else if downgrade.command.is_none() && downgrade.commands.is_empty() {
                            p { "There is no release to go back to, so remove it from the clients that have it." }
                        } @else {
                            p { "The rollback has not changed the source, so revert or fix the commits there." }
                            p { "apt does not downgrade clients that have it. On each, run:" }
                            @if let Some(command) = &downgrade.command {
                                (parts::copyable("The downgrade command", &script(command)))
                            }
                            @for (distribution, command) in &downgrade.commands {
                                p.small { (distribution) }
                                (parts::copyable(&format!("The downgrade command for {distribution}"), &script(command)))
                            }
                        }
                    }
                }
            }
        }
    }
}
