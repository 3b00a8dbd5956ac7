//! What the pages and the API share of actions: showing what one will do, and starting it.
//!
//! Planning may wait for a git remote or an executor, so it runs on a thread of the daemon and holds
//! up none of the site's workers.

use anyhow::Result;
use debwright_base::error::describe;
use debwright_engine::journal::{ActionRecord, Journal};
use debwright_engine::session::Session;
use debwright_model::config::http::Login;
use tokio::sync::oneshot;

use super::refusal::{Answer, Refusal};
use super::site::Site;
use crate::commands::acting::{self, Confirmed};
use crate::commands::action::{Action, Request};
use crate::commands::preview::Preview;

pub enum Started {
    New(i64),
    /// The same form was sent before, or the same action is under way.
    Repeated(ActionRecord),
}

/// Apart from the machine's own users, who may have the same name.
fn caller(operator: &Login) -> String {
    format!("{operator} (operator)")
}

pub async fn preview(site: &Site, operator: &Login, action: Action) -> Result<Preview> {
    let (sender, receiver) = oneshot::channel();
    (site.calls)(
        caller(operator),
        Box::new(move |session| drop(sender.send(Preview::new(session, &action)))),
    )?;
    receiver.await?
}

/// Returns once the action is on record. The daemon carries it out, whether anyone waits or not.
pub async fn start(
    site: &Site,
    operator: &Login,
    request: Request,
    form: Option<String>,
) -> Result<Started> {
    let (sender, receiver) = oneshot::channel();
    let name = operator.clone();
    let work = move |session: Session| match acting::confirm(
        session,
        name.as_str(),
        &request,
        form.as_deref(),
    ) {
        Ok(Confirmed::New(id, prepared)) => {
            let (project, title) = (prepared.project.as_str(), &prepared.title);
            tracing::info!(project, "{project}: action {id} by {name}: {title}");
            drop(sender.send(Ok(Started::New(id))));
            if let Err(error) = acting::carry_out(session, id, *prepared) {
                tracing::error!("cannot record the end of action {id}: {}", describe(&error));
            }
        }
        Ok(Confirmed::Repeated(record)) => drop(sender.send(Ok(Started::Repeated(record)))),
        Err(error) => drop(sender.send(Err(error))),
    };
    (site.calls)(caller(operator), Box::new(work))?;
    receiver.await?
}

/// The action that a path names.
pub fn find(journal: &Journal, id: &str) -> Answer<ActionRecord> {
    let missing = || Refusal::not_found(format!("there is no action {id}"));
    journal.action(id.parse().map_err(|_| missing())?)?.ok_or_else(missing)
}
