//! What the pages and the API share of actions: showing what one will do, and starting it.

use std::sync::Arc;

use axum::http::StatusCode;
use serde::Serialize;
use tokio::sync::oneshot;

use super::refusal::{Answer, Refusal};
use super::site::Site;
use crate::base::error::describe;
use crate::base::fs::Lock;
use crate::config::http::Login;
use crate::control::acting;
use crate::control::action::{Action, Prepared};
use crate::journal::{ActionRecord, ActionState, Journal};
use crate::model::Report;
use crate::notes::Notes;

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub prepared: Prepared,
    /// For a release: its dry run, unless another run of the project is under way.
    pub plan: Option<Report>,
    pub notes: Option<Notes>,
}

/// Apart from the machine's own users, who may have the same name.
fn caller(operator: &Login) -> String {
    format!("{operator} (operator)")
}

pub async fn preview(site: Arc<Site>, operator: &Login, action: Action) -> Answer<Preview> {
    let prepare = move |site: &Site, journal: &Journal| Ok(action.prepare(&site.config, journal)?);
    let mut prepared = site.clone().work(prepare).await?;
    let is_busy = Lock::is_held(&site.config.state.project_lock(&prepared.project));
    let Some(force) = prepared.release().filter(|_| !is_busy) else {
        return Ok(Preview { prepared, plan: None, notes: None });
    };
    let project = prepared.project.clone();
    // A remote may take minutes, so this holds up none of the site's workers.
    let (planned, plan) = oneshot::channel();
    (site.calls)(
        caller(operator),
        Box::new(move |session| drop(planned.send(acting::plan(session, &project, force)))),
    )?;
    let (plan, notes) = plan.await??;
    if let Some(commit) = &plan.source_commit {
        prepared.pin(commit);
    }
    Ok(Preview { prepared, plan: Some(plan), notes: Some(notes) })
}

/// Returns once it is on record. The daemon carries it out, whether anyone waits or not.
pub fn start(
    site: &Site,
    journal: &Journal,
    operator: &Login,
    action: &Action,
) -> Answer<ActionRecord> {
    let prepared = action.prepare(&site.config, journal)?;
    let (project, title) = (prepared.project.clone(), prepared.title.clone());
    let request = serde_json::to_value(&prepared.request)?;
    let added = journal.transaction(|| match journal.running_action(&request)? {
        Some(twin) => Ok(Err(twin)),
        None => journal.add_action(operator.as_str(), &project, &request, &title).map(Ok),
    })?;
    let id = added.map_err(|ActionRecord { id, operator, .. }| {
        let message = format!("{operator} has already asked for this, as action {id}");
        Refusal::new(StatusCode::CONFLICT, message)
    })?;
    tracing::info!(project = project.as_str(), "{project}: action {id} by {operator}: {title}");
    let started = (site.calls)(
        caller(operator),
        Box::new(move |session| {
            if let Err(error) = acting::carry_out(session, id, prepared) {
                tracing::error!("cannot record the end of action {id}: {}", describe(&error));
            }
        }),
    );
    if let Err(error) = started {
        journal.end_action(id, ActionState::Failed, &describe(&error))?;
    }
    find(journal, &id.to_string())
}

/// The action that a path names.
pub fn find(journal: &Journal, id: &str) -> Answer<ActionRecord> {
    let missing = || Refusal::not_found(format!("there is no action {id}"));
    journal.action(id.parse().map_err(|_| missing())?)?.ok_or_else(missing)
}
