//! Requests for promotions and rollbacks, and the error with which such a request is refused.

use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_model::{Channel, Kind, ReleaseId, Run};

/// Which releases a promotion covers.
#[derive(Debug, Clone)]
pub enum Selection {
    Release(ReleaseId),
    /// A release together with the releases that it was built against.
    WithDependencies(ReleaseId),
    /// Every current release of this channel.
    All(Channel),
    /// The releases that the channel's scheduled promotion would take now.
    Soaked,
    /// The releases of an earlier promotion that was stopped, and the command that began it.
    Repeat {
        releases: Vec<ReleaseId>,
        command: String,
    },
}

/// The arguments of `debwright promote`.
#[derive(Debug, Clone)]
pub struct PromotionRequest {
    pub selection: Selection,
    pub to: Channel,
    pub accept_abi_break: bool,
    /// Promote even if the channel would lose commits.
    pub drop_changes: bool,
}

/// The arguments of `debwright rollback`.
#[derive(Debug, Clone)]
pub struct RollbackRequest {
    pub release: ReleaseId,
    pub channel: Channel,
    /// Also withdraw the dependants' releases that would break.
    pub with_dependants: bool,
    /// Also withdraw all other releases of the same project.
    pub all_releases: bool,
}

impl PromotionRequest {
    /// Returns a request that accepts neither an ABI break nor a loss of commits.
    pub fn new(selection: Selection, to: &Channel) -> Self {
        Self { selection, to: to.clone(), accept_abi_break: false, drop_changes: false }
    }

    /// Returns the command line for this request, without `--accept-abi-break`.
    pub fn command(&self) -> String {
        let to = &self.to;
        let promote = |ReleaseId { project, version }: &ReleaseId| {
            format!("debwright promote {version} --project {project} --to {to}")
        };
        let command = match &self.selection {
            Selection::Release(release) => promote(release),
            Selection::WithDependencies(release) => promote(release) + " --with-needs",
            Selection::All(from) => format!("debwright promote --all --from {from} --to {to}"),
            Selection::Soaked => format!("debwright promote --soaked --to {to}"),
            Selection::Repeat { command, .. } => return command.clone(),
        };
        if self.drop_changes { command + " --drop-changes" } else { command }
    }
}

impl RollbackRequest {
    /// Returns the request to withdraw only this release.
    pub fn of(release: &ReleaseId, channel: &Channel) -> Self {
        Self {
            release: release.clone(),
            channel: channel.clone(),
            with_dependants: false,
            all_releases: false,
        }
    }

    /// Returns the command line for this request.
    pub fn command(&self) -> String {
        let Self { release: ReleaseId { project, version }, channel, .. } = self;
        let subject =
            if self.all_releases { "--all-releases".to_owned() } else { version.to_string() };
        let flag = if self.with_dependants { " --with-dependants" } else { "" };
        format!("debwright rollback {subject} --project {project} --channel {channel}{flag}")
    }
}

/// A different request that has been planned and would succeed.
#[derive(Debug, Clone)]
pub enum Alternative {
    Promotion(PromotionRequest),
    Rollback(RollbackRequest),
}

/// The error for a promotion or a rollback that would break the channel.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub reason: String,
    /// The release that is the obstacle, if a promotion is refused because of one.
    pub release: Option<ReleaseId>,
    /// A request that would succeed, and its effect as a phrase such as "promotes A and B
    /// together".
    pub alternative: Option<(Alternative, String)>,
}

impl Refusal {
    /// Converts the refusal to an error. The alternative becomes a hint for the CLI only, because
    /// the pages show it as a button.
    pub(crate) fn into_error(self) -> anyhow::Error {
        let hint = self
            .alternative
            .as_ref()
            .map(|(alternative, effect)| format!("`{}` {effect}", alternative.command()));
        let error = anyhow::Error::new(self).with_kind(ErrorKind::Conflict);
        match hint {
            Some(hint) => error.cli_hint(hint),
            None => error,
        }
    }
}

impl Alternative {
    fn command(&self) -> String {
        match self {
            Self::Promotion(request) if request.accept_abi_break => {
                request.command() + " --accept-abi-break"
            }
            Self::Promotion(request) => request.command(),
            Self::Rollback(request) => request.command(),
        }
    }
}

/// Returns the command that repeats a run, together with the other runs of the same change.
pub fn command_of(run: &Run) -> String {
    let project = run.project.clone();
    match (&run.command, run.kind, run.subject.version.clone()) {
        (Some(command), ..) => command.clone(),
        (None, Kind::Promote, Some(version)) => {
            let selection = Selection::Release(ReleaseId { project, version });
            PromotionRequest::new(selection, &run.channel).command()
        }
        (None, Kind::Rollback, Some(version)) => {
            RollbackRequest::of(&ReleaseId { project, version }, &run.channel).command()
        }
        _ => run.line().release_command(),
    }
}
