//! Opens a review by pushing its commit and running `review_command`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::secret::redact;
use debwright_git::{Oid, Pushed, Remote, aside_branch};
use debwright_model::ReviewState;
use debwright_model::config::Project;
use itertools::Itertools;
use url::Url;

use super::bump_commit;
use super::review_branch::ReviewBranch;
use crate::planning::plan::Plan;
use crate::session::Session;

/// GitLab accepts a push even if it cannot open the merge request. Its output then contains one of
/// these texts.
const NO_MERGE_REQUEST: [&str; 2] =
    ["Error encountered with push options", "To create a merge request"];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

/// A commit that is to be sent for review.
pub struct Proposal<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan,
    pub commit: Oid,
}

/// The result of pushing a commit for review.
pub struct PushedReview {
    pub reference: String,
    pub url: Option<String>,
    /// Whether an earlier push had already brought the commit to the server.
    pub was_already_pushed: bool,
    /// The server's output, if it shows that no review was opened.
    pub not_opened: Option<String>,
}

impl PushedReview {
    fn already_pushed(reference: String) -> Self {
        Self { reference, url: None, was_already_pushed: true, not_opened: None }
    }
}

/// Returns the ref to which the project's review commits are pushed.
pub fn reference(project: &Project, plan: &Plan) -> Result<String> {
    let Some(reference) = &project.commit.review_ref else {
        return Ok(format!("refs/for/{}", plan.branch));
    };
    let branch = reference.as_str().strip_prefix("refs/heads/");
    ensure!(
        branch != Some(plan.branch.as_str())
            && branch != Some(aside_branch(&project.line())?.as_str()),
        Diagnostic::new(format!(
            "commit.review_ref is {reference}, which debwright already uses for another purpose"
        ))
        .hint("set commit.review_ref to a branch that is used only for reviews")
    );
    Ok(reference.to_string())
}

impl Proposal<'_> {
    /// Pushes the commit for review. `tip` is the tip of the target branch, and `earlier` is the
    /// review's state after an earlier attempt.
    ///
    /// The push is safe to repeat: a server refuses a commit that is already in review, and lists
    /// that commit in one of its refs.
    pub fn push(
        &self,
        remote: &Remote,
        tip: Oid,
        earlier: Option<ReviewState>,
    ) -> Result<PushedReview> {
        let reference = reference(self.project, self.plan)?;
        let mut lease = None;
        if reference.starts_with("refs/heads/") {
            let mut old = self.old_tip(remote, &reference)?;
            // GitLab acts on push options only when the branch changes.
            if old == Some(self.commit) && self.may_lack_merge_request(earlier) {
                remote.delete_review_branch(&reference, self.commit)?;
                old = None;
            }
            if let Some(old) = old {
                if remote.mirror.reaches(old, self.commit)? {
                    return Ok(PushedReview::already_pushed(reference));
                }
                let header = self.project.version_table()?;
                ReviewBranch { mirror: &remote.mirror, header, reference: &reference, tip: old }
                    .check_replaceable(tip)?;
            }
            lease = Some(old);
        }

        let (pushed, output) =
            remote.push_for_review(self.commit, &reference, &self.options(&reference), lease)?;
        let error = match pushed {
            Pushed::Accepted => {
                // In this case the link in GitLab's output leads only to the form for a new merge
                // request.
                if NO_MERGE_REQUEST.iter().any(|marker| output.contains(marker)) {
                    return Ok(PushedReview {
                        reference,
                        url: None,
                        was_already_pushed: false,
                        not_opened: Some(output),
                    });
                }
                let lines = output.lines().filter(|line| line.trim_start().starts_with("remote:"));
                let url = lines.flat_map(str::split_whitespace).find_map(parse_link);
                return Ok(PushedReview {
                    reference,
                    url,
                    was_already_pushed: false,
                    not_opened: None,
                });
            }
            Pushed::Refused(reason) => {
                Diagnostic::new(format!("{remote} refused the push to {reference}:{reason}")).hint(
                    "if the server opens reviews from branches, set commit.review_ref, together \
                     with review_options or review_command",
                )
            }
            Pushed::Unknown(reason) => {
                Diagnostic::transient(format!("cannot push to {remote}:{reason}"))
            }
        };

        match remote.list_refs(&[])?.into_iter().find(|(id, _)| *id == self.commit) {
            Some((_, reference)) => Ok(PushedReview::already_pushed(reference)),
            None => Err(error.into()),
        }
    }

    /// Whether the push is meant to open a merge request, and no earlier push is known to have
    /// opened one.
    fn may_lack_merge_request(&self, earlier: Option<ReviewState>) -> bool {
        let commit = &self.project.commit;
        let creates_merge_request =
            commit.review_options.iter().any(|option| option.as_str() == "merge_request.create");
        creates_merge_request
            && commit.review_command.is_none()
            && earlier != Some(ReviewState::Open)
    }

    /// Fetches the tip of the review branch, if that branch exists.
    fn old_tip(&self, remote: &Remote, reference: &str) -> Result<Option<Oid>> {
        if remote.list_refs(&[reference])?.iter().all(|(_, name)| name != reference) {
            return Ok(None);
        }
        remote.fetch_revision(&reference.parse().map_err(anyhow::Error::msg)?).map(Some)
    }

    /// Returns the push options. Each number gets its own topic, because Gitea refuses an unrelated
    /// commit for an existing topic.
    fn options(&self, reference: &str) -> Vec<String> {
        let options = &self.project.commit.review_options;
        let mut options = options.iter().map(ToString::to_string).collect_vec();
        let has_topic = reference.contains("topic=")
            || options.iter().any(|option| option.starts_with("topic="));
        if reference.starts_with("refs/for/") && !has_topic {
            let number = self.plan.number.to_string().replace('+', "-");
            options.push(format!("topic=debwright-{}-{number}", self.project.name));
        }
        options
    }

    /// Runs `review_command`, and returns the last link that it prints on a line of its own.
    pub fn run_command(
        &self,
        session: Session,
        script: &str,
        log: &mut dyn FnMut(&str),
    ) -> Result<Option<String>> {
        let Self { project, plan, commit } = self;
        let reference = reference(project, plan)?;
        let text = bump_commit::text(project, plan);
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", script]).current_dir(session.config.directory()).envs([
            ("DEBWRIGHT_PROJECT", project.name.as_str()),
            ("DEBWRIGHT_VERSION", &plan.version.to_string()),
            ("DEBWRIGHT_BRANCH", plan.branch.as_str()),
            ("DEBWRIGHT_REVIEW_REF", &reference),
            ("DEBWRIGHT_REVIEW_BRANCH", reference.strip_prefix("refs/heads/").unwrap_or_default()),
            ("DEBWRIGHT_COMMIT", &commit.to_string()),
            ("DEBWRIGHT_TITLE", text.lines().next().unwrap_or_default()),
        ]);

        let mut url = None;
        let result =
            Supervised::new(command, session.stop).timeout(COMMAND_TIMEOUT).stream(|output| {
                let output = redact(output);
                log(&output);
                url = parse_link(output.trim()).or(url.take());
                Ok(())
            });
        let status = result.context("review_command did not finish")?;
        if !status.success() {
            let outcome = process::describe(status);
            bail!(Diagnostic::command_failed("review_command", &outcome));
        }
        Ok(url)
    }
}

/// Parses a link to a review. The link appears in pages and messages, so only a plain web address
/// is accepted.
fn parse_link(word: &str) -> Option<String> {
    if word.len() > 300 || word.contains(char::is_whitespace) {
        return None;
    }
    let url = Url::parse(word).ok()?;
    let is_plain_web_address =
        url.password().is_none() && ["http", "https"].contains(&url.scheme());
    is_plain_web_address.then(|| url.to_string())
}
