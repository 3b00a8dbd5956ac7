//! Opening a review: pushing its commit, and running `review_command`.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use debwright_base::error::Diagnostic;
use debwright_base::process::{self, Supervised};
use debwright_base::secret::redact;
use debwright_git::{Oid, Pushed, Remote, aside_branch};
use debwright_model::ReviewState;
use debwright_model::config::Project;

use super::bump_commit;
use super::review_branch::ReviewBranch;
use crate::planning::plan::Plan;
use crate::session::Session;

/// GitLab accepts the push even if it then cannot open the merge request. It says one of these.
const NO_MERGE_REQUEST: [&str; 2] =
    ["Error encountered with push options", "To create a merge request"];
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Proposal<'a> {
    pub project: &'a Project,
    pub plan: &'a Plan,
    pub commit: Oid,
}

/// Where a commit for review has arrived.
pub struct Arrival {
    pub reference: String,
    pub url: Option<String>,
    /// An earlier push has brought it there.
    pub was_there: bool,
    /// What the server has said, if that shows that it has opened no review.
    pub not_opened: Option<String>,
}

/// Where the project's commits for review are pushed to.
pub fn reference(project: &Project, plan: &Plan) -> Result<String> {
    let Some(reference) = &project.commit.review_ref else {
        return Ok(format!("refs/for/{}", plan.branch));
    };
    let branch = reference.as_str().strip_prefix("refs/heads/");
    ensure!(
        branch != Some(plan.branch.as_str())
            && branch != Some(aside_branch(&project.name)?.as_str()),
        "commit.review_ref is {reference}, which debwright uses otherwise; name a branch for reviews alone"
    );
    Ok(reference.to_string())
}

impl Proposal<'_> {
    /// Safe to repeat: a server refuses a commit that it has in review, and then shows it in a ref.
    /// `tip` is the branch's, and `earlier` is the state that an earlier attempt has left.
    pub fn push(&self, remote: &Remote, tip: Oid, earlier: Option<ReviewState>) -> Result<Arrival> {
        let reference = reference(self.project, self.plan)?;
        let mut lease = None;
        if reference.starts_with("refs/heads/") {
            let mut old = self.old_tip(remote, &reference)?;
            // GitLab acts on push options only when the branch changes.
            if old == Some(self.commit) && self.may_lack_merge_request(earlier) {
                remote.delete_review_branch(&reference, self.commit)?;
                old = None;
            }
            if old.map_or(Ok(false), |old| remote.mirror.reaches(old, self.commit))? {
                return Ok(Arrival { reference, url: None, was_there: true, not_opened: None });
            }
            if let Some(old) = old {
                let header = self.project.header()?;
                ReviewBranch { mirror: &remote.mirror, header, reference: &reference, tip: old }
                    .check_replaceable(tip)?;
            }
            lease = Some(old);
        }
        let (pushed, said) =
            remote.push_for_review(self.commit, &reference, &self.options(&reference), lease)?;
        let error = match pushed {
            Pushed::Yes => {
                // The link that GitLab prints then leads to the form for a new merge request.
                if NO_MERGE_REQUEST.iter().any(|sign| said.contains(sign)) {
                    return Ok(Arrival {
                        reference,
                        url: None,
                        was_there: false,
                        not_opened: Some(said),
                    });
                }
                let lines = said.lines().filter(|line| line.trim_start().starts_with("remote:"));
                let url = lines.flat_map(str::split_whitespace).find_map(link);
                return Ok(Arrival { reference, url, was_there: false, not_opened: None });
            }
            Pushed::Refused(why) => anyhow::anyhow!(
                "{remote} refused the push to {reference}:{why}\nFor a server that opens reviews from branches, set commit.review_ref, with review_options or review_command"
            ),
            Pushed::Unknown(why) => {
                Diagnostic::transient(format!("cannot push to {remote}:{why}")).into()
            }
        };
        match remote.list_refs(&[])?.into_iter().find(|(id, _)| *id == self.commit) {
            Some((_, reference)) => {
                Ok(Arrival { reference, url: None, was_there: true, not_opened: None })
            }
            None => Err(error),
        }
    }

    /// Whether the push was to open a merge request, and an earlier one is not known to have done so.
    fn may_lack_merge_request(&self, earlier: Option<ReviewState>) -> bool {
        let commit = &self.project.commit;
        let asks_for_one =
            commit.review_options.iter().any(|option| option.as_str() == "merge_request.create");
        asks_for_one && commit.review_command.is_none() && earlier != Some(ReviewState::Open)
    }

    fn old_tip(&self, remote: &Remote, reference: &str) -> Result<Option<Oid>> {
        if remote.list_refs(&[reference])?.iter().all(|(_, name)| name != reference) {
            return Ok(None);
        }
        remote.fetch_revision(&reference.parse().map_err(anyhow::Error::msg)?).map(Some)
    }

    /// Each number has a topic of its own, since Gitea takes no unrelated commit for an old one.
    fn options(&self, reference: &str) -> Vec<String> {
        let options = &self.project.commit.review_options;
        let mut options = Vec::from_iter(options.iter().map(ToString::to_string));
        let has_topic =
            reference.contains("topic=") || options.iter().any(|it| it.starts_with("topic="));
        if reference.starts_with("refs/for/") && !has_topic {
            let number = self.plan.number.to_string().replace('+', "-");
            options.push(format!("topic=debwright-{}-{number}", self.project.name));
        }
        options
    }

    /// Returns the last link that the command prints on a line of its own.
    pub fn run_command(
        &self,
        session: Session,
        line: &str,
        log: &mut dyn FnMut(&str),
    ) -> Result<Option<String>> {
        let Self { project, plan, commit } = self;
        let reference = reference(project, plan)?;
        let text = bump_commit::text(project, plan);
        let mut command = Command::new("/bin/sh");
        command.args(["-ec", line]).current_dir(session.config.directory()).envs([
            ("DEBWRIGHT_PROJECT", project.name.as_str()),
            ("DEBWRIGHT_VERSION", &plan.version.to_string()),
            ("DEBWRIGHT_BRANCH", plan.branch.as_str()),
            ("DEBWRIGHT_REVIEW_REF", &reference),
            ("DEBWRIGHT_REVIEW_BRANCH", reference.strip_prefix("refs/heads/").unwrap_or_default()),
            ("DEBWRIGHT_COMMIT", &commit.to_string()),
            ("DEBWRIGHT_TITLE", text.lines().next().unwrap_or_default()),
        ]);
        let mut url = None;
        let ended =
            Supervised::new(command, session.stop).timeout(COMMAND_TIMEOUT).stream(|said| {
                let said = redact(said);
                log(&said);
                url = link(said.trim()).or(url.take());
                Ok(())
            });
        let status = ended.context("review_command did not finish")?;
        if !status.success() {
            let how = process::describe(status);
            bail!(Diagnostic::command_failed("review_command", &how));
        }
        Ok(url)
    }
}

/// It goes into pages and messages, so it is a web address and nothing else.
fn link(word: &str) -> Option<String> {
    let is_word = word.len() <= 300 && !word.contains(char::is_whitespace);
    let url = url::Url::parse(word).ok().filter(|url| is_word && url.password().is_none())?;
    ["http", "https"].contains(&url.scheme()).then(|| url.to_string())
}
