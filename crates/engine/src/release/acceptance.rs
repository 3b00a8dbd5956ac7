//! Determines which ABI breaks `--accept-abi-break` covers.

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::{Channel, Kind, ProjectName};

use crate::journal::Journal;
use crate::session::Session;

/// Returns the breaks that `--accept-abi-break` accepts at this moment. If the ABI gate has stopped
/// the last run, these are only the breaks that it found.
pub fn accepted_breaks(
    session: Session,
    project: &ProjectName,
    kind: Kind,
    channel: &Channel,
) -> Result<Accept> {
    let stopped_run =
        Journal::open(&session.config.state)?.last_stopped_by_abi_break(project, kind, channel)?;
    Ok(stopped_run.map_or(Accept::Anything, |run| Accept::Only(run.breaks())))
}
