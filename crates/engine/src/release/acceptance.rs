//! What `--accept-abi-break` covers.

use anyhow::Result;
use debwright_job::gates::Accept;
use debwright_model::{Channel, Kind, ProjectName};

use crate::journal::Journal;
use crate::session::Session;

/// What the flag means at this moment: the last stop's findings, if there was one.
pub fn accepted(
    session: Session,
    flag: bool,
    project: &ProjectName,
    kind: Kind,
    channel: &Channel,
) -> Result<Accept> {
    if !flag {
        return Ok(Accept::Nothing);
    }
    let stop = Journal::open(&session.config.state)?.last_stop(project, kind, channel)?;
    Ok(stop.map_or(Accept::Anything, |run| Accept::Only(run.breaks())))
}
