//! Push hooks of GitHub, GitLab and Gitea: who sent one, and whether it calls for a release.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, Mac};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::Sha256;

use super::access::{self, text};
use super::{Answer, Refusal, Shared, trigger};
use crate::config::Project;
use crate::config::source::RemoteUrl;
use crate::journal::{Request, Trigger};
use crate::notes::plain;
use crate::secret::Secret;

const BODY_SIZE: u32 = 5 << 20;
const EVENT_HEADERS: [&str; 3] = ["x-gitea-event", "x-github-event", "x-gitlab-event"];

pub async fn push(
    State(site): Shared,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let secret = site.access.hook_secret(&site.project(&name)?.name).cloned().ok_or_else(|| {
        let message = format!("hooks are off, since [http] has no hook_secrets.{name} or token");
        Refusal::new(StatusCode::FORBIDDEN, message)
    })?;
    let (body, _room) = site.bodies.read(body, BODY_SIZE).await?;
    if !is_authentic(&headers, &body, &secret) {
        let message =
            "the signature or token is missing or wrong; give the forge the hook's secret";
        return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
    }
    site.work(move |site, journal| {
        let project = site.project(&name)?;
        let ignore = |why: &str| Ok(trigger::answer(StatusCode::OK, &project.name, "ignored", why));
        match EVENT_HEADERS.iter().find_map(|name| text(&headers, name)) {
            None | Some("push" | "Push Hook") => {}
            Some(event) => return ignore(&format!("{:?} is no push", plain::line(event, 60))),
        }
        if let Some(why) = Push::parse(&body)?.why_ignored(project) {
            return ignore(&why);
        }
        if journal.paused(&project.name)?.is_some() {
            return ignore("the project is paused");
        }
        // The body tells a redelivery: the delivery's id is not signed, and Gitea makes a new one.
        let request = Request { trigger: Trigger::Hook, force: false };
        trigger::accept(site, journal, project, request, Some(&body))
    })
    .await
}

fn is_authentic(headers: &HeaderMap, body: &[u8], secret: &Secret) -> bool {
    let github = || text(headers, "x-hub-signature-256")?.strip_prefix("sha256=");
    let Some(signature) = text(headers, "x-gitea-signature").or_else(github) else {
        let token = headers.get("x-gitlab-token");
        return token.is_some_and(|token| access::is(secret, token.as_bytes()));
    };
    match (Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()), hex::decode(signature)) {
        (Ok(mac), Ok(signature)) => mac.chain_update(body).verify_slice(&signature).is_ok(),
        _ => false,
    }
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
        crate::git::trailer(self.message.as_bytes(), "Debwright-Run").is_some()
            && files.map(Vec::len).sum::<usize>() <= 1
    }
}

impl Push {
    fn parse(body: &[u8]) -> Answer<Self> {
        // GitHub's default content type is a form with one field.
        let form = url::form_urlencoded::parse(body).take_while(|_| body.starts_with(b"payload="));
        let field = form.map(|(_, value)| value).next();
        serde_json::from_slice(field.as_ref().map_or(body, |json| json.as_bytes()))
            .map_err(|error| Refusal::bad_request(format!("the body is no push event: {error}")))
    }

    fn why_ignored(&self, project: &Project) -> Option<String> {
        let shown = plain::line(&self.reference, 200);
        let Some(branch) = self.reference.strip_prefix("refs/heads/") else {
            return Some(format!("{shown} is no branch"));
        };
        if !self.is_followed(project, branch) {
            return Some(format!("the project is not released from {shown}"));
        }
        if self.after.bytes().all(|digit| digit == b'0') {
            return Some(format!("{shown} was deleted"));
        }
        let commits = self.commits.as_deref().unwrap_or_default();
        let complete = !commits.is_empty() && self.total_commits <= Some(commits.len());
        (complete && commits.iter().all(Commit::is_bump))
            .then(|| "the push holds only debwright's own bump".to_owned())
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
