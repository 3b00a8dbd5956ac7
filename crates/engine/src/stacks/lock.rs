//! The lock that keeps a stack's channels unchanged between examining a change and making it.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::ProjectName;

use crate::session::Session;

/// While this lock is held, no other command changes the releases of the locked stacks. It must be
/// taken after any project locks.
#[derive(Default)]
pub struct StackLock {
    _locks: Vec<Lock>,
}

impl StackLock {
    /// Locks the stacks to which these projects belong.
    pub fn take<'a>(
        session: Session,
        projects: impl IntoIterator<Item = &'a ProjectName>,
    ) -> Result<Self> {
        let stack = &session.config.stack;
        let in_stacks = projects.into_iter().filter(|project| stack.contains(project));
        let stacks: BTreeSet<_> =
            in_stacks.map(|project| stack.representative(project).clone()).collect();
        let lock = |representative: ProjectName| {
            let path = session.config.state.lock(&format!("stack-{representative}"));
            Lock::acquire(&path, session.stop, || {
                session.note("waiting for another change to this stack to end");
            })
        };
        Ok(Self { _locks: stacks.into_iter().map(lock).collect::<Result<_>>()? })
    }
}
