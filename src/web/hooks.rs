//! Push hooks of GitHub, GitLab and Gitea, and whether one calls for a release.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use debwright_base::text;
use debwright_engine::journal::Request;
use debwright_model::Trigger;
use debwright_model::config::Project;
use debwright_model::config::source::RemoteUrl;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::access::text;
use super::guessing::LimitedLog;
use super::refusal::{Answer, Refusal};
use super::site::{Shared, Site};
use super::{sender, trigger};

/// The most that GitHub sends.
const BODY_SIZE: u32 = 25 << 20;
const EVENT_HEADERS: [&str; 3] = ["x-gitea-event", "x-github-event", "x-gitlab-event"];

pub async fn push(
    State(site): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    take(site, name.clone(), headers, body).await.inspect_err(|refusal| log(&name, refusal))
}

/// A forge shows the answer only on a page that nobody watches.
fn log(name: &str, refusal: &Refusal) {
    static LOG: LimitedLog = LimitedLog::new("refused push hooks");
    LOG.write(|| {
        let (project, why) = (text::line(name, 64), text::line(&refusal.message, 300));
        tracing::warn!(project, "{project}: refused a push hook with {}: {why}", refusal.status);
    });
}

async fn take(site: Arc<Site>, name: String, headers: HeaderMap, body: Body) -> Answer {
    let secret = site.access.hook_secret(&site.project(&name)?.name).cloned().ok_or_else(|| {
        let message = format!("hooks are off, since [http] has no hook_secrets.{name} or token");
        Refusal::new(StatusCode::FORBIDDEN, message)
    })?;
    let (body, room) = site.bodies.read(body, BODY_SIZE).await?;
    site.work(move |site, journal| {
        let (_room, payload) = (room, sender::payload(&body));
        sender::check(&headers, &body, &payload, &secret)
            .map_err(|why| Refusal::new(StatusCode::UNAUTHORIZED, why))?;
        let project = site.project(&name)?;
        let ignore = |why: &str| Ok(trigger::answer(StatusCode::OK, &project.name, "ignored", why));
        match EVENT_HEADERS.iter().find_map(|name| text(&headers, name)) {
            None | Some("push" | "Push Hook") => {}
            Some(event) => return ignore(&format!("{:?} is no push", text::line(event, 60))),
        }
        let push = Push::parse(&payload)?;
        if let Some(why) = push.why_ignored(project) {
            return ignore(&why);
        }
        let open = journal.open_release(&project.name)?;
        let may_have_landed = open.and_then(|run| run.review).is_some_and(|it| it.is_pending());
        if push.is_only_bumps() && !may_have_landed {
            return ignore("the push holds only debwright's own bump");
        }
        if journal.paused(&project.name)?.is_some() {
            return ignore("the project is paused");
        }
        // The payload tells a redelivery: the delivery's id is not signed, and Gitea makes a new one.
        let request = Request { trigger: Trigger::Hook, force: false };
        trigger::accept(site, journal, project, request, Some(&payload))
    })
    .await
}

/// What the three forges' payloads have in common.
#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    after: String,
    commits: Option<Vec<Commit>>,
    /// GitLab and Gitea list only the newest few.
    #[serde(alias = "total_commits_count")]
    total_commits: Option<usize>,
    repository: Option<Origin>,
    /// GitLab's.
    project: Option<Origin>,
}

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
    /// Any project's, or two that share a branch would start each other for ever. A squash that
    /// quotes a bump's message touches more than the header.
    fn is_bump(&self) -> bool {
        let files = [&self.added, &self.removed, &self.modified].into_iter().flatten();
        debwright_git::trailer(self.message.as_bytes(), "Debwright-Run").is_some()
            && files.map(Vec::len).sum::<usize>() <= 1
    }
}

impl Push {
    fn parse(json: &[u8]) -> Answer<Self> {
        serde_json::from_slice(json)
            .map_err(|error| Refusal::bad_request(format!("the body is no push event: {error}")))
    }

    fn why_ignored(&self, project: &Project) -> Option<String> {
        let shown = text::line(&self.reference, 200);
        let Some(branch) = self.reference.strip_prefix("refs/heads/") else {
            return Some(format!("{shown} is no branch"));
        };
        if !self.is_followed(project, branch) {
            return Some(format!("the project is not released from {shown}"));
        }
        self.after.bytes().all(|digit| digit == b'0').then(|| format!("{shown} was deleted"))
    }

    fn is_only_bumps(&self) -> bool {
        let commits = self.commits.as_deref().unwrap_or_default();
        let complete = !commits.is_empty() && self.total_commits <= Some(commits.len());
        complete && commits.iter().all(Commit::is_bump)
    }

    /// Whether the source or the header comes from this branch of the repository that was pushed to.
    fn is_followed(&self, project: &Project, branch: &str) -> bool {
        let origin = self.project.as_ref().or(self.repository.as_ref());
        let default = origin.and_then(|origin| origin.default_branch.as_deref());
        let name = origin.and_then(|origin| origin.full_name.as_deref());
        let mut sides = Vec::new();
        if let Some(source) = &project.source {
            sides.push((&source.url, source.branch.as_ref()));
            sides.extend(project.version.as_ref().and_then(|header| header.apart_from(source)));
        }
        // A mirror or an alias may hide which repository it is; then either branch counts.
        let is_pushed = |url| name.is_some_and(|name| ends_in(url, name));
        if sides.iter().any(|(url, _)| is_pushed(url)) {
            sides.retain(|(url, _)| is_pushed(url));
        }
        sides.iter().any(|(_, own)| own.map(|own| own.as_str()).or(default) == Some(branch))
    }
}

/// Whether the URL's path ends in a forge's `owner/name`.
fn ends_in(url: &RemoteUrl, name: &str) -> bool {
    let url = url.resolve().map(|url| url.expose().to_lowercase()).unwrap_or_default();
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    path.strip_suffix(&name.to_lowercase()).is_some_and(|start| start.ends_with(['/', ':']))
}
