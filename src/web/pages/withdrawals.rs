//! Notices that a release was withdrawn, with instructions for the clients that have it.

use debwright_engine::queries::releases::{ChannelMembership, ChannelState};
use debwright_model::ProjectName;
use debwright_model::version::Version;
use maud::{Markup, html};

use super::parts::{self, Mark};
use super::view::View;

/// Renders a notice for each of the channels that has withdrawn the version.
pub fn notices<'a>(
    view: &View,
    project: &ProjectName,
    version: &Version,
    channels: impl IntoIterator<Item = &'a ChannelMembership>,
) -> Markup {
    let withdrawn = channels.into_iter().filter(|channel| channel.state == ChannelState::Withdrawn);
    html! {
        @for channel in withdrawn {
            div.notice.warn.withdrawn {
                (Mark::Back.icon())
                div {
                    p {
                        strong {
                            (view.named_version_link(project, version))
                            " was withdrawn from " (channel.name) "."
                        }
                    }
                    (client_instructions(channel, version))
                }
            }
        }
    }
}

/// Explains how the channel's clients get rid of the withdrawn version.
fn client_instructions(channel: &ChannelMembership, version: &Version) -> Markup {
    let Some(downgrade) = &channel.downgrade else { return html! {} };
    let script = |command: &str| format!("sudo apt-get update\nsudo {command}\n");
    html! {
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
                @let label = format!("The downgrade command for {distribution}");
                p.small { (distribution) }
                (parts::copyable(&label, &script(command)))
            }
        }
    }
}
