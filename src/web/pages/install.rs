//! The commands that set up apt on a client, and `/apt/`, which lists them for every channel.

use anyhow::Result;
use axum::extract::State;
use debwright_model::Channel;
use debwright_repository::{ClientSetup, Repositories};
use maud::{Markup, html};

use super::layout::{Refresh, frame};
use super::parts;
use super::view::View;
use crate::web::error::HttpResult;
use crate::web::site::SiteState;

/// Renders the commands that add a channel to a client and, if given, install a package.
pub fn commands(channel: &Channel, setup: &ClientSetup, package: Option<&str>) -> Markup {
    html! {
        @if setup.auth_conf.is_some() {
            p.small {
                "The repository is private. Put your login in place of "
                code { "NAME" } " and " code { "SECRET" } "."
            }
        }
        (parts::copyable("Commands that set up apt", &script(channel, setup, package)))
        @for fingerprint in &setup.fingerprints {
            p.muted.small { "Signing key " code { (fingerprint) } }
        }
    }
}

fn script(channel: &Channel, setup: &ClientSetup, package: Option<&str>) -> String {
    let repository = setup.keyring_package.trim_end_matches("-archive-keyring");
    let mut script = String::new();
    if let Some(login) = &setup.auth_conf {
        let path = format!("/etc/apt/auth.conf.d/{repository}.conf");
        script += &format!("sudo install -m 600 /dev/stdin {path} <<'END'\n{login}\nEND\n");
    }

    let path = format!("/etc/apt/sources.list.d/{repository}-{channel}.sources");
    script += &format!("sudo tee {path} >/dev/null <<'EOF'\n{}EOF\n", setup.sources);

    script += "sudo apt update";
    if let Some(package) = package {
        script += &format!(" && sudo apt install {package}");
    }
    script + "\n"
}

/// Serves `/apt/`. Every client of the repository can read this page, so it must not reveal
/// anything that the repository does not contain.
pub async fn repository(State(site): SiteState, view: View) -> HttpResult<Markup> {
    site.with_journal(move |_, _| Ok(page(&view)?)).await
}

fn page(view: &View) -> Result<Markup> {
    let mut channels = Vec::new();
    for repository in Repositories::new(&*view.config).all() {
        for name in repository.channel_names()? {
            let title = match repository.distribution() {
                Some(distribution) => format!("{name} ({distribution})"),
                None => name.to_string(),
            };
            if let Some(setup) = repository.client_setup(&name)? {
                channels.push((title, commands(&name, &setup, None)));
            }
        }
    }

    let content = html! {
        div.heading { h1 { "APT repository" } }
        p.muted.lead {
            "This address is for apt. Pick a channel, and run its commands on the client."
        }
        section.card {
            @for (title, commands) in &channels {
                details.install open[channels.len() == 1] { summary { (title) } (commands) }
            }
            @if channels.is_empty() { p.muted { "Nothing is published yet." } }
        }
    };
    Ok(frame(view, "APT repository", Refresh::Never, content))
}
