//! Orders the releases of a stack: a project waits until its dependencies have no release pending.
//!
//! A set of simultaneous changes then causes only one release of each project. The daemon and
//! `release --all` both work on each project in its own thread, and those threads wait here.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use debwright_base::stop::{POLL, Stop};
use debwright_model::{ProjectName, Stack};

/// Tracks which projects have a release pending, and lets their dependants wait.
#[derive(Default)]
pub struct StackScheduler {
    /// The projects whose release is queued or running in this process.
    pending: Mutex<BTreeSet<ProjectName>>,
    changed: Condvar,
}

/// What the caller of [`StackScheduler::wait_for_dependencies`] knows beyond the scheduler.
pub enum ExternalState {
    /// Nothing else blocks the project.
    Clear,
    /// Another process is working on a dependency.
    Busy,
    /// The project has waited long enough, and goes ahead in any case.
    Overdue,
}

impl StackScheduler {
    pub fn set_pending(&self, project: &ProjectName) {
        self.pending().insert(project.clone());
    }

    /// Lets the project's dependants go ahead.
    pub fn set_idle(&self, project: &ProjectName) {
        self.pending().remove(project);
        self.changed.notify_all();
    }

    pub fn has_pending_dependency(&self, stack: &Stack, project: &ProjectName) -> bool {
        let pending = self.pending();
        stack.dependencies_of(project).any(|dependency| pending.contains(dependency))
    }

    /// Returns once no direct or indirect dependency is pending and `external` is clear. `external`
    /// is called before each check of the pending projects, so it may add pending projects.
    pub fn wait_for_dependencies(
        &self,
        stack: &Stack,
        project: &ProjectName,
        stop: &Stop,
        mut external: impl FnMut() -> Result<ExternalState>,
    ) -> Result<()> {
        while stack.dependencies_of(project).next().is_some() {
            stop.check()?;
            match external()? {
                ExternalState::Overdue => break,
                ExternalState::Clear if !self.has_pending_dependency(stack, project) => break,
                ExternalState::Clear | ExternalState::Busy => {
                    drop(self.changed.wait_timeout(self.pending(), POLL));
                }
            }
        }
        Ok(())
    }

    fn pending(&self) -> MutexGuard<'_, BTreeSet<ProjectName>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_project_waits_for_an_indirect_dependency_until_that_is_idle_or_the_wait_is_overdue() {
        let [top, middle, bottom] =
            ["top", "middle", "bottom"].map(|name| name.parse::<ProjectName>().unwrap());
        let needs = [&middle, &bottom].map(|dependency| BTreeSet::from([dependency.clone()]));
        let stack = Stack::new(&BTreeMap::from([(&top, &needs[0]), (&middle, &needs[1])]));
        let scheduler = StackScheduler::default();
        for is_overdue in [true, false] {
            scheduler.set_pending(&bottom);
            let mut polls = 0;
            let external = || {
                polls += 1;
                if polls == 3 && is_overdue {
                    return Ok(ExternalState::Overdue);
                }
                if polls == 3 {
                    scheduler.set_idle(&bottom);
                }
                Ok(ExternalState::Clear)
            };
            scheduler.wait_for_dependencies(&stack, &top, &Stop::default(), external).unwrap();
            assert_eq!(polls, 3);
        }
    }
}
