//! The plan of a promotion or a rollback. The CLI, the API and the pages all get their plans from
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
    /// Whether the channel still has to be changed.
    pub is_due: bool,
    /// The ABI breaks that the user accepts.
    pub accept: Accept,
}

/// All operations of one request. They are performed as one change.
#[derive(Default)]
pub struct OperationPlan {
    /// The operations, with the requested release last.
    pub operations: Vec<Operation>,
    pub warnings: Vec<String>,
}

/// Identifies an operation that a user was shown and has confirmed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ConfirmedOperation {
    #[serde(flatten)]
    pub release: ReleaseId,
    /// The channel's release before a promotion, or after a rollback.
    pub previous_version: Option<Version>,
}

impl Operation {
    /// Returns the form in which the operation is shown for confirmation.
    pub fn for_confirmation(&self) -> Option<ConfirmedOperation> {
        let version = self.run.subject.version.clone()?;
        Some(ConfirmedOperation {
            release: ReleaseId { project: self.run.project.clone(), version },
            previous_version: self.run.subject.previous_version.clone(),
        })
    }
}

impl OperationPlan {
    /// Returns the operations that would change the channel.
    pub fn due(&self) -> impl Iterator<Item = &Operation> {
        self.operations.iter().filter(|operation| operation.is_due)
    }

    /// Returns the operations that are shown for confirmation.
    pub fn for_confirmation(&self) -> Vec<ConfirmedOperation> {
        self.due().filter_map(Operation::for_confirmation).collect()
    }

    /// Fails unless this plan, which was made under the locks, matches the confirmed operations.
    ///
    /// A rollback may have to wait for a release, and announces that beforehand. The version that a
    /// rollback leaves in the channel is therefore not compared.
    pub(crate) fn check_matches(&self, confirmed: &[ConfirmedOperation]) -> Result<()> {
        let is_promotion =
            self.operations.iter().any(|operation| operation.run.kind == Kind::Promote);
        let is_same = |current: &ConfirmedOperation, expected: &ConfirmedOperation| {
            current.release == expected.release
                && (!is_promotion || current.previous_version == expected.previous_version)
        };
        let shown = self.for_confirmation();
        ensure!(
            shown.len() == confirmed.len()
                && shown
                    .iter()
                    .zip(confirmed)
                    .all(|(current, expected)| is_same(current, expected)),
            Diagnostic::conflict(
                "nothing was done because the channel changed while this command was waiting"
            )
            .hint("check the channel, and confirm the operation again")
        );
        Ok(())
    }
}
