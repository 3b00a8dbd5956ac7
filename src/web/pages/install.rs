//! The commands that set up apt, and `/apt/`, which lists them for every channel.

use axum::extract::State;
use debwright_model::Channel;
use debwright_repository::{ClientSetup, Repositories};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::refusal::Answer;
use crate::web::site::Shared;

pub fn commands(channel: &Channel, setup: &ClientSetup, package: Option<&str>) -> Markup {
    let repository = setup.keyring_package.trim_end_matches("-archive-keyring");
    let login = setup.auth_conf.as_ref().map(|line| {
        format!("sudo install -m 600 /dev/stdin /etc/apt/auth.conf.d/{repository}.conf <<'END'\n{line}\nEND\n")
    });
    let script = format!(
        "{}sudo tee /etc/apt/sources.list.d/{repository}-{channel}.sources >/dev/null <<'EOF'\n{}EOF\nsudo apt update{}\n",
        login.unwrap_or_default(),
        setup.sources,
        package.map(|name| format!(" && sudo apt install {name}")).unwrap_or_default()
    );
    html! {
        @if setup.auth_conf.is_some() {
            p.small { "The repository is private. Put your login in place of " code { "NAME" } " and " code { "SECRET" } "." }
        }
        (parts::copyable("Commands that set up apt", &script))
        @for fingerprint in &setup.fingerprints { p.muted.small { "Signing key " code { (fingerprint) } } }
    }
}

/// For whoever may use the repository, so it tells nothing that is not in there.
pub async fn repository(State(site): Shared, view: View) -> Answer<Markup> {
    site.work(move |site, _| {
        let mut channels = Vec::new();
        for repository in Repositories::new(&*site.config).all() {
            for name in repository.channel_names()? {
                let title = match repository.distribution() {
                    Some(distribution) => format!("{name} ({distribution})"),
                    None => name.to_string(),
                };
                let setup = repository.client_setup(&name)?;
                channels.extend(setup.map(|setup| (title, commands(&name, &setup, None))));
            }
        }
        let content = html! {
            div.heading { h1 { "APT repository" } }
            p.muted.lead { "This address is for apt. Pick a channel, and run its commands on the client." }
            section.card {
                @for (title, commands) in &channels {
                    details.install open[channels.len() == 1] { summary { (title) } (commands) }
                }
                @if channels.is_empty() { p.muted { "Nothing is published yet." } }
            }
        };
        Ok(frame(&view, "APT repository", Refresh::Never, content))
    })
    .await
}
