//! Previews and starts operators' actions, for both the pages and the API.
//!
//! Planning may wait for a git remote or an executor. It therefore runs on a thread of the daemon,
//! where it does not hold up the requests that read the journal.

use anyhow::Result;
use debwright_base::error::describe;
use debwright_engine::journal::{ActionRecord, Journal};
use debwright_engine::session::Session;
use debwright_model::config::http::Login;
use tokio::sync::oneshot;

use super::error::{HttpError, HttpResult};
use super::site::Site;
use crate::commands::acting::{self, Confirmed};
use crate::commands::action::{Action, Request};
use crate::commands::preview::Preview;

/// The result of asking for an action.
pub enum Started {
    /// The action has started under this id.
    New(i64),

    /// The same form was sent before, or the same action is under way.
    Repeated(Box<ActionRecord>),
}

/// Returns the caller's name for the journal. The suffix distinguishes an operator from a local
/// user of the same name.
fn caller(operator: &Login) -> String {
    format!("{operator} (operator)")
}

/// Computes what the action would do, without doing it.
pub async fn preview(site: &Site, operator: &Login, action: Action) -> Result<Preview> {
    let (sender, receiver) = oneshot::channel();
    (site.spawn_session)(
        caller(operator),
        Box::new(move |session| drop(sender.send(Preview::new(session, &action)))),
    )?;
    receiver.await?
}

/// Starts the action, and returns as soon as it is recorded. The daemon carries it out even if the
/// client disconnects. `form_id` identifies the submitted form, so that a repeat is recognised.
pub async fn start(
    site: &Site,
    operator: &Login,
    request: Request,
    form_id: Option<String>,
) -> Result<Started> {
    let (sender, receiver) = oneshot::channel();
    let name = operator.clone();
    let work = move |session: Session| {
        let confirmed = acting::confirm(session, name.as_str(), &request, form_id.as_deref());
        match confirmed {
            Ok(Confirmed::New(id, prepared)) => {
                let project = prepared.project.as_str();
                tracing::info!(project, "{project}: action {id} by {name}: {}", prepared.title);
                drop(sender.send(Ok(Started::New(id))));
                if let Err(error) = acting::carry_out(session, id, *prepared) {
                    tracing::error!("cannot record the end of action {id}: {}", describe(&error));
                }
            }
            Ok(Confirmed::Repeated(record)) => drop(sender.send(Ok(Started::Repeated(record)))),
            Err(error) => drop(sender.send(Err(error))),
        }
    };
    (site.spawn_session)(caller(operator), Box::new(work))?;
    receiver.await?
}

/// Looks up an action by the id in a URL path, and fails with 404 if there is no such action.
pub fn find(journal: &Journal, id: &str) -> HttpResult<ActionRecord> {
    let not_found = || HttpError::not_found(format!("there is no action {id}"));
    journal.action(id.parse().map_err(|_| not_found())?)?.ok_or_else(not_found)
}
