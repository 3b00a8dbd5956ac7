//! Which projects need which.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::ProjectName;
use crate::version::Version;

/// A release that another one was built against.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct ReleaseId {
    pub project: ProjectName,
    pub version: Version,
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.project, self.version)
    }
}

type Projects = BTreeSet<ProjectName>;

#[derive(Debug, Clone, Default)]
pub struct Stack {
    /// Each project's needs, the needs of those, and so on.
    below: BTreeMap<ProjectName, Projects>,
}

impl Stack {
    /// Takes each project's own `needs`.
    pub fn new(needs: &BTreeMap<&ProjectName, &Projects>) -> Self {
        let reach = |project: &ProjectName| {
            let (mut found, mut todo) = (BTreeSet::new(), vec![project]);
            while let Some(next) = todo.pop() {
                let its = needs.get(next).into_iter().copied().flatten();
                todo.extend(its.filter(|need| found.insert(*need)));
            }
            found.into_iter().cloned().collect()
        };
        Self { below: needs.keys().map(|&project| (project.clone(), reach(project))).collect() }
    }

    /// All that the project needs, also through others.
    pub fn dependencies_of(
        &self,
        project: &ProjectName,
    ) -> impl Iterator<Item = &ProjectName> + use<'_> {
        self.below.get(project).into_iter().flatten()
    }

    /// All that need the project, also through others.
    pub fn dependants_of(&self, project: &ProjectName) -> impl Iterator<Item = &ProjectName> {
        self.below.keys().filter(move |other| self.depends_on(other, project))
    }

    pub fn depends_on(&self, project: &ProjectName, need: &ProjectName) -> bool {
        self.below.get(project).is_some_and(|below| below.contains(need))
    }

    pub fn has_dependants(&self, project: &ProjectName) -> bool {
        self.dependants_of(project).next().is_some()
    }

    /// Whether `needs` joins the project to any other.
    pub fn contains(&self, project: &ProjectName) -> bool {
        self.dependencies_of(project).next().is_some() || self.has_dependants(project)
    }

    /// Sorted by this, each project comes after all that it needs.
    pub fn dependency_count(&self, project: &ProjectName) -> usize {
        self.below.get(project).map_or(0, BTreeSet::len)
    }

    /// The lowest of the projects that `needs` joins with this one, in any direction. It stands
    /// for them all.
    pub fn representative<'a>(&'a self, project: &'a ProjectName) -> &'a ProjectName {
        let (mut found, mut todo) = (BTreeSet::from([project]), vec![project]);
        while let Some(next) = todo.pop() {
            todo.extend(
                self.dependencies_of(next)
                    .chain(self.dependants_of(next))
                    .filter(|it| found.insert(*it)),
            );
        }
        found.first().unwrap_or(&project)
    }
}
