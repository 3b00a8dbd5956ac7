//! Receives push hooks from GitHub, GitLab and Gitea, and decides whether to queue a release.

use std::iter;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use debwright_base::text;
use debwright_engine::journal::Request;
use debwright_model::Trigger;
use debwright_model::config::Project;
use debwright_model::config::source::RemoteUrl;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access::header_text;
use super::error::{HttpError, HttpResult};
use super::login_throttle::LimitedLog;
use super::site::{Site, SiteState};
use super::{hook_signature, trigger};

/// GitHub sends no larger body.
const MAX_BODY_SIZE: u32 = 25 << 20;
const EVENT_HEADERS: [&str; 3] = ["x-gitea-event", "x-github-event", "x-gitlab-event"];

/// Serves `POST /hooks/{name}`.
pub async fn push(
    State(site): SiteState,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    handle_push(site, name.clone(), headers, body)
        .await
        .inspect_err(|error| log_refusal(&name, error))
}

/// Logs a refused hook, because a forge shows the response only on a page that nobody watches.
fn log_refusal(name: &str, error: &HttpError) {
    static LOG: LimitedLog = LimitedLog::new("refused push hooks");
    LOG.write(|| {
        let project = text::line(name, 64);
        let reason = iter::once(error.message.as_str()).chain(error.hints.iter()).join("; ");
        let reason = text::line(&reason, 300);
        tracing::warn!(project, "{project}: refused a push hook with {}: {reason}", error.status);
    });
}

async fn handle_push(site: Arc<Site>, name: String, headers: HeaderMap, body: Body) -> HttpResult {
    let secret = site.access.hook_secret(&site.project(&name)?.name).cloned().ok_or_else(|| {
        let message = format!("hooks are off, since [http] has no hook_secrets.{name} or token");
        HttpError::new(StatusCode::FORBIDDEN, message)
    })?;
    let (body, reservation) = site.bodies.read(body, MAX_BODY_SIZE).await?;

    site.with_journal(move |site, journal| {
        let _reservation = reservation;
        let payload = hook_signature::payload(&body);
        hook_signature::verify(&headers, &body, &payload, &secret)?;

        let project = site.project(&name)?;
        let ignore =
            |reason: &str| Ok(trigger::respond(StatusCode::OK, &project.name, "ignored", reason));
        match EVENT_HEADERS.iter().find_map(|name| header_text(&headers, name)) {
            None | Some("push" | "Push Hook") => {}
            Some(event) => return ignore(&format!("{:?} is not a push", text::line(event, 60))),
        }
        let push = Push::parse(&payload)?;
        let is_pushed = |branch: &&Project| push.reason_to_ignore(branch).is_none();
        let project = project.branches.iter().find(is_pushed).unwrap_or(project);
        if let Some(reason) = push.reason_to_ignore(project) {
            return ignore(&reason);
        }
        let open_review = journal.open_release(&project.line())?.and_then(|run| run.review);
        let may_have_landed = open_review.is_some_and(|review| review.is_pending());
        if push.is_only_bumps() && !may_have_landed {
            return ignore("the push contains only debwright's own bump");
        }
        if journal.line_paused(&project.line())?.is_some() {
            return ignore("the project is paused");
        }

        // A redelivery is recognised by its payload. The delivery's id would not do, because it is
        // not signed and Gitea generates a new id each time.
        let request = Request { trigger: Trigger::Hook, force: false };
        trigger::accept(site, journal, project, request, Some(&payload))
    })
    .await
}

/// The fields that the three forges' push events have in common.
#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    after: String,
    commits: Option<Vec<Commit>>,
    /// The number of pushed commits. GitLab and Gitea list only the newest few in `commits`.
    #[serde(alias = "total_commits_count")]
    total_commits: Option<usize>,
    repository: Option<Origin>,
    /// GitLab describes the repository in this field.
    project: Option<Origin>,
}

/// The repository that was pushed to.
#[derive(Deserialize)]
struct Origin {
    #[serde(alias = "path_with_namespace")]
    full_name: Option<String>,
    default_branch: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Commit {
    message: String,
    added: Option<Vec<IgnoredAny>>,
    removed: Option<Vec<IgnoredAny>>,
    modified: Option<Vec<IgnoredAny>>,
}

impl Commit {
    /// Whether this is a bump commit of any project. If only the project's own bumps counted, two
    /// projects that share a branch would trigger each other for ever. A squashed commit that
    /// quotes a bump's message does not count, because it touches more than the header.
    fn is_bump(&self) -> bool {
        let files = [&self.added, &self.removed, &self.modified].into_iter().flatten();
        debwright_git::trailer(self.message.as_bytes(), "Debwright-Run").is_some()
            && files.map(Vec::len).sum::<usize>() <= 1
    }
}

impl Push {
    fn parse(json: &[u8]) -> HttpResult<Self> {
        serde_json::from_slice(json).map_err(|error| {
            HttpError::bad_request(format!("the body is not a push event: {error}"))
        })
    }

    /// Explains why the pushed ref does not call for a release. Returns `None` if it does.
    fn reason_to_ignore(&self, project: &Project) -> Option<String> {
        let shown = text::line(&self.reference, 200);
        let Some(branch) = self.reference.strip_prefix("refs/heads/") else {
            return Some(format!("{shown} is not a branch"));
        };
        if !self.is_followed(project, branch) {
            return Some(format!("the project is not released from {shown}"));
        }
        let is_deleted = self.after.bytes().all(|digit| digit == b'0');
        is_deleted.then(|| format!("{shown} was deleted"))
    }

    fn is_only_bumps(&self) -> bool {
        let commits = self.commits.as_deref().unwrap_or_default();
        let complete = !commits.is_empty() && self.total_commits <= Some(commits.len());
        complete && commits.iter().all(Commit::is_bump)
    }

    /// Whether the project's source or version header comes from this branch of the repository
    /// that was pushed to.
    fn is_followed(&self, project: &Project, branch: &str) -> bool {
        let origin = self.project.as_ref().or(self.repository.as_ref());
        let default_branch = origin.and_then(|origin| origin.default_branch.as_deref());
        let full_name = origin.and_then(|origin| origin.full_name.as_deref());

        let mut remotes = Vec::new();
        if let Some(source) = &project.source {
            remotes.push((&source.url, source.branch.as_ref()));
            remotes
                .extend(project.version.as_ref().and_then(|header| header.separate_remote(source)));
        }

        // A mirror or an alias may hide which repository was pushed to. Then either branch counts.
        let was_pushed_to = |url| full_name.is_some_and(|name| ends_in(url, name));
        if remotes.iter().any(|(url, _)| was_pushed_to(url)) {
            remotes.retain(|(url, _)| was_pushed_to(url));
        }
        remotes.iter().any(|(_, configured)| {
            configured.map(|name| name.as_str()).or(default_branch) == Some(branch)
        })
    }
}

/// Whether the URL's path ends in a forge's `owner/name`.
fn ends_in(url: &RemoteUrl, name: &str) -> bool {
    let url = url.resolve().map(|url| url.expose().to_lowercase()).unwrap_or_default();
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    path.strip_suffix(&name.to_lowercase()).is_some_and(|prefix| prefix.ends_with(['/', ':']))
}
