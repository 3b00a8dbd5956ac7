//! The publish and withdraw steps, which are the only steps that change a run's channel.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt, ErrorKind};
use debwright_base::fault;
use debwright_model::{Kind, ProjectName, Run};
use debwright_repository::PublicationStatus;

use super::publication;
use crate::journal::{Automation, Document, Journal};
use crate::log::Log;
use crate::session::Session;
use crate::stacks::groups::{self, StackBroken};
use crate::stacks::lock::StackLock;
use crate::targets::checksums::are_intact;

/// The inputs of the publish or withdraw step.
pub struct ChannelChange<'r, 'a> {
    pub session: Session<'a>,
    pub journal: &'a Journal,
    pub run: &'r Run,
    /// The release's status in the channel, if the driver has probed it.
    pub status: Option<&'r PublicationStatus>,
    /// Present if the change has been examined under this lock. Otherwise it is examined again.
    pub stack_lock: Option<StackLock>,
    pub log: &'r mut Log<'a>,
}

/// The result of the publish step.
pub enum PublishResult {
    Published,
    /// The release has an ABI break, and is published once these dependants are rebuilt.
    WaitsFor(BTreeSet<ProjectName>),
}

impl ChannelChange<'_, '_> {
    /// Publishes the run's release, together with the other releases of the same change.
    pub fn publish(mut self) -> Result<PublishResult> {
        let Self { session, journal, run, .. } = self;
        let version = run.subject.version.as_ref().context("the run has no version")?;
        if are_intact(&run.packages()) {
            // Another run of the same change may already have published all of its releases.
            let is_shared = run.group.is_some() || run.is_held;
            if !is_shared
                || publication::current_status(session, run)? != PublicationStatus::Published
            {
                let awaited = self.examine()?;
                if !awaited.is_empty() {
                    return Ok(PublishResult::WaitsFor(awaited));
                }
                let publications = groups::publications(session.config, journal, run)?;
                session.writer().publish(&run.channel, &publications)?;
            }
        } else if self.status != Some(&PublicationStatus::Published) {
            let hint = match run.kind {
                Kind::Release => "release again to build new packages under a new number",
                Kind::Promote | Kind::Rollback => {
                    "run `debwright repo verify` to check the repository"
                }
            };
            bail!(
                Diagnostic::permanent(format!(
                    "the verified packages of {version} are missing or changed"
                ))
                .hint(hint)
            );
        }
        if run.kind == Kind::Promote {
            fault::point("promote-published");
        }
        Ok(PublishResult::Published)
    }

    /// Withdraws the run's release, together with the other releases of the same change.
    ///
    /// Automatic releases and promotions into the channel are paused first, so that they do not
    /// bring the same fault back. A later attempt does not pause them again, because someone may
    /// have unpaused them on purpose.
    pub fn withdraw(mut self) -> Result<()> {
        let Self { session, journal, run, .. } = self;
        let Run { project, channel, .. } = run;
        let version = run.subject.version.as_ref().context("the run has no version")?;
        self.examine()?;
        let publications = groups::publications(session.config, journal, run)?;
        let id = run.id.context("the run has not been recorded")?;
        let has_paused = journal.document(id, Document::HasPaused)? == Some(true);
        let automations = Automation::that_publish(session.config, project, channel);
        if !has_paused && !automations.is_empty() {
            let reason = format!("paused by the rollback of {version} from {channel}");
            journal.transaction(|| {
                for automation in &automations {
                    journal.set_paused(automation, Some(&reason))?;
                }
                journal.put_document(id, Document::HasPaused, &true)
            })?;
        }
        fault::point("rollback-paused");
        session.writer().withdraw(channel, &publications)?;
        fault::point("rollback-withdrawn");
        Ok(())
    }

    /// Makes sure that the change has been examined under the stack's lock, which is then held
    /// until `self` is dropped. Returns the dependants that have to be rebuilt first.
    fn examine(&mut self) -> Result<BTreeSet<ProjectName>> {
        if self.stack_lock.is_some() {
            return Ok(self.run.awaited.clone());
        }
        let log = &mut |line: &str| drop(self.log.line(line));
        let examined = groups::examine_again(self.session, self.journal, self.run, log);
        let (lock, impact) = examined.map_err(|error| {
            // The packages of a release cannot change, so a retry cannot help.
            let is_stuck =
                self.run.kind == Kind::Release && self.status == Some(&PublicationStatus::Absent);
            if is_stuck && error.is::<StackBroken>() {
                error.with_kind(ErrorKind::Permanent)
            } else {
                error
            }
        })?;
        self.stack_lock = Some(lock);
        Ok(impact.awaited)
    }
}
