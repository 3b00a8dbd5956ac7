//! What a promotion or a rollback is asked to do, and what it answers if it refuses.

use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_model::{Channel, Kind, ReleaseId, Run};

#[derive(Debug, Clone)]
pub enum Selection {
    Release(ReleaseId),
    /// A release, and those that it was built against.
    WithNeeds(ReleaseId),
    /// Every current release of this channel.
    All(Channel),
    /// The releases of an earlier promotion that was stopped, with the command that began it.
    Repeat {
        releases: Vec<ReleaseId>,
        command: String,
    },
}

#[derive(Debug, Clone)]
pub struct PromotionRequest {
    pub selection: Selection,
    pub to: Channel,
    pub accept_abi_break: bool,
}

#[derive(Debug, Clone)]
pub struct RollbackRequest {
    pub release: ReleaseId,
    pub channel: Channel,
    pub with_dependants: bool,
    /// Also withdraw all other releases of its project.
    pub all_releases: bool,
}

impl PromotionRequest {
    /// Without `--accept-abi-break`.
    pub fn command(&self) -> String {
        let to = &self.to;
        let one = |ReleaseId { project, version }: &ReleaseId| {
            format!("debwright promote {version} --project {project} --to {to}")
        };
        match &self.selection {
            Selection::Release(release) => one(release),
            Selection::WithNeeds(release) => one(release) + " --with-needs",
            Selection::All(from) => format!("debwright promote --all --from {from} --to {to}"),
            Selection::Repeat { command, .. } => command.clone(),
        }
    }
}

impl RollbackRequest {
    pub fn of(release: &ReleaseId, channel: &Channel) -> Self {
        Self {
            release: release.clone(),
            channel: channel.clone(),
            with_dependants: false,
            all_releases: false,
        }
    }

    pub fn command(&self) -> String {
        let Self { release: ReleaseId { project, version }, channel, .. } = self;
        let which =
            if self.all_releases { "--all-releases".to_owned() } else { version.to_string() };
        let flag = if self.with_dependants { " --with-dependants" } else { "" };
        format!("debwright rollback {which} --project {project} --channel {channel}{flag}")
    }
}

/// Another request, which has been planned and would succeed.
#[derive(Debug, Clone)]
pub enum Alternative {
    Promotion(PromotionRequest),
    Rollback(RollbackRequest),
}

/// A promotion or a rollback that would break the channel, and the request that would work instead.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    pub reason: String,
    /// With what it would do, as the end of a sentence.
    pub alternative: Option<(Alternative, String)>,
}

impl Refusal {
    /// The alternative becomes a hint for the CLI. The pages offer it as a button instead.
    pub fn into_error(self) -> anyhow::Error {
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

/// The command that repeats a run, with all other runs of its change.
pub fn command_of(run: &Run) -> String {
    let project = run.project.clone();
    match (&run.command, run.kind, run.subject.version.clone()) {
        (Some(command), ..) => command.clone(),
        (None, Kind::Promote, Some(version)) => {
            let selection = Selection::Release(ReleaseId { project, version });
            PromotionRequest { selection, to: run.channel.clone(), accept_abi_break: false }
                .command()
        }
        (None, Kind::Rollback, Some(version)) => {
            RollbackRequest::of(&ReleaseId { project, version }, &run.channel).command()
        }
        _ => format!("debwright release {project}"),
    }
}
