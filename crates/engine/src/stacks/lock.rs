//! The lock that keeps a stack's channels still between examining a change and making it.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::lock::Lock;
use debwright_model::ProjectName;

use crate::session::Session;

/// While it lives, nobody else changes the releases of these projects' stacks. It is taken after any
/// project's lock.
#[derive(Default)]
pub struct StackLock {
    _locks: Vec<Lock>,
}

impl StackLock {
    pub fn take<'a>(
        session: Session,
        projects: impl IntoIterator<Item = &'a ProjectName>,
    ) -> Result<Self> {
        let stack = &session.config.stack;
        let in_stacks = projects.into_iter().filter(|project| stack.contains(project));
        let stacks: BTreeSet<_> =
            in_stacks.map(|project| stack.representative(project).clone()).collect();
        let lock = |first: ProjectName| {
            Lock::acquire(
                &session.config.state.lock(&format!("stack-{first}")),
                session.stop,
                || {
                    session.note("waiting for another change to this stack to end");
                },
            )
        };
        Ok(Self { _locks: stacks.into_iter().map(lock).collect::<Result<_>>()? })
    }
}
