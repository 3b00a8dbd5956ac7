//! Shows what a channel's schedule will promote next, and what holds it back.

use anyhow::Result;
use debwright_engine::channels::scheduled::Upcoming;
use debwright_engine::journal::{Automation, Journal};
use maud::{Markup, html};

use super::health;
use super::parts::{Clock, Mark, notice, prose};
use super::view::View;
use crate::commands::action::Action;

pub fn card(view: &View, journal: &Journal, upcoming: &Upcoming) -> Result<Markup> {
    let Upcoming { channel, from, releases, held_back, obstacles, .. } = upcoming;
    let clock = Clock::in_zone(Some(&upcoming.timezone), view.now);
    let promotions = Automation::PromotionsInto(channel.clone());
    let promote_now =
        Action::PromoteSoaked { to: channel.clone(), accept_abi_break: false, drop_changes: false };

    Ok(html! {
        section.card id={ "promotion:" (channel) } data-live {
            h2 { "Next promotion from " (from) " to " (channel) }
            @if let Some(report) = &upcoming.failure {
                (health::failed_channel_operation(view, journal, report)?)
            }
            @if let Some(reason) = &upcoming.paused {
                (notice(html! {
                    strong { "Scheduled promotions are " (reason) "." } " "
                    @if view.operator().is_none() {
                        code { (promotions.unpause_command()) } " resumes them."
                    }
                }))
            }
            @for obstacle in obstacles {
                div.notice.bad {
                    (Mark::Bad.icon())
                    p.lines { strong { "As things stand, it will stop: " } (prose(obstacle)) }
                }
            }
            div.columns {
                @if let Some(time) = upcoming.next_firing {
                    dl {
                        dt { "When" }
                        dd title=(upcoming.schedule) {
                            (clock.absolute(time)) span.muted { " · " (clock.relative(time)) }
                        }
                    }
                }
                dl {
                    dt { "Will promote" }
                    @for release in releases {
                        dd { (view.named_version_link(&release.project, &release.version)) }
                    }
                    @if releases.is_empty() { dd.muted { "Nothing new" } }
                }
                @if !held_back.is_empty() {
                    dl { dt { "Held back" } @for reason in held_back { dd { (prose(reason)) } } }
                }
            }
            div.buttons {
                (view.action_button("Promote now…", &promote_now))
                (view.pause_button(&promotions, upcoming.paused.is_some()))
            }
        }
    })
}
