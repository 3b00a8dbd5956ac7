//! The dependency graph of the projects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::names::ProjectName;
use crate::version::Version;

/// One release of a project.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct ReleaseId {
    /// The project's name.
    pub project: ProjectName,
    /// The release's Debian version.
    pub version: Version,
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.project, self.version)
    }
}

type Projects = BTreeSet<ProjectName>;

/// Which projects depend on which, according to their `needs` keys.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    /// The direct and indirect dependencies of each project.
    dependencies: BTreeMap<ProjectName, Projects>,
}

impl Stack {
    /// Builds the graph from each project's direct dependencies.
    pub fn new(needs: &BTreeMap<&ProjectName, &Projects>) -> Self {
        let all_dependencies = |project: &ProjectName| {
            let mut found = BTreeSet::new();
            let mut pending = vec![project];
            while let Some(next) = pending.pop() {
                let direct = needs.get(next).into_iter().copied().flatten();
                pending.extend(direct.filter(|dependency| found.insert(*dependency)));
            }
            found.into_iter().cloned().collect()
        };
        let dependencies =
            needs.keys().map(|&project| (project.clone(), all_dependencies(project))).collect();
        Self { dependencies }
    }

    /// The project's direct and indirect dependencies.
    pub fn dependencies_of(
        &self,
        project: &ProjectName,
    ) -> impl Iterator<Item = &ProjectName> + use<'_> {
        self.dependencies.get(project).into_iter().flatten()
    }

    /// The projects that depend on this project, directly or indirectly.
    pub fn dependants_of(&self, project: &ProjectName) -> impl Iterator<Item = &ProjectName> {
        self.dependencies.keys().filter(move |other| self.depends_on(other, project))
    }

    pub fn depends_on(&self, project: &ProjectName, dependency: &ProjectName) -> bool {
        self.dependencies.get(project).is_some_and(|all| all.contains(dependency))
    }

    pub fn has_dependants(&self, project: &ProjectName) -> bool {
        self.dependants_of(project).next().is_some()
    }

    /// Whether the project has a dependency or a dependant.
    pub fn contains(&self, project: &ProjectName) -> bool {
        self.dependencies_of(project).next().is_some() || self.has_dependants(project)
    }

    /// Counts the direct and indirect dependencies. Sorting by this count puts each project after
    /// all of its dependencies.
    pub fn dependency_count(&self, project: &ProjectName) -> usize {
        self.dependencies.get(project).map_or(0, BTreeSet::len)
    }

    /// Returns the first by name of the projects that are connected to this project, in either
    /// direction. That name identifies the whole group.
    pub fn representative<'a>(&'a self, project: &'a ProjectName) -> &'a ProjectName {
        let mut found = BTreeSet::from([project]);
        let mut pending = vec![project];
        while let Some(next) = pending.pop() {
            let neighbours = self.dependencies_of(next).chain(self.dependants_of(next));
            pending.extend(neighbours.filter(|neighbour| found.insert(*neighbour)));
        }
        found.first().unwrap_or(&project)
    }
}
