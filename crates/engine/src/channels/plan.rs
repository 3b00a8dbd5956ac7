//! What a promotion or a rollback will do. The command line, the API and the pages all get it from
//! `promotion_plan` and `rollback_plan`.

use anyhow::{Result, ensure};
use debwright_base::error::Diagnostic;
use debwright_job::gates::Accept;
use debwright_model::version::Version;
use debwright_model::{Kind, ReleaseId, Run};
use serde::Serialize;

/// One release that is to enter or leave a channel.
pub struct Operation {
    pub run: Run,
    /// Whether the channel is not yet as it should be.
    pub is_due: bool,
    pub accept: Accept,
}

#[derive(Default)]
pub struct OperationPlan {
    /// The release that was asked for is the last.
    pub moves: Vec<Operation>,
    pub warnings: Vec<String>,
}

/// What identifies a move that someone was shown.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ConfirmedOperation {
    #[serde(flatten)]
    pub release: ReleaseId,
    /// The channel's release before a promotion, or after a rollback.
    pub previous_version: Option<Version>,
}

impl Operation {
    pub fn shown(&self) -> Option<ConfirmedOperation> {
        let version = self.run.subject.version.clone()?;
        Some(ConfirmedOperation {
            release: ReleaseId { project: self.run.project.clone(), version },
            previous_version: self.run.subject.previous_version.clone(),
        })
    }
}

impl OperationPlan {
    pub fn due(&self) -> impl Iterator<Item = &Operation> {
        self.moves.iter().filter(|planned| planned.is_due)
    }

    pub fn shown(&self) -> Vec<ConfirmedOperation> {
        self.due().filter_map(Operation::shown).collect()
    }

    /// Fails unless this plan, which was made under the locks, is the one that was confirmed. A
    /// rollback may wait for a release, and says so beforehand, so what it leaves is not compared.
    pub fn check_is(&self, confirmed: &[ConfirmedOperation]) -> Result<()> {
        let is_promotion = self.moves.iter().any(|planned| planned.run.kind == Kind::Promote);
        let is_same = |now: &ConfirmedOperation, then: &ConfirmedOperation| {
            now.release == then.release
                && (!is_promotion || now.previous_version == then.previous_version)
        };
        let shown = self.shown();
        ensure!(
            shown.len() == confirmed.len()
                && shown.iter().zip(confirmed).all(|(now, then)| is_same(now, then)),
            Diagnostic::conflict(
                "nothing was done, because the channel changed while this waited for its turn; look at it again"
            )
        );
        Ok(())
    }
}
