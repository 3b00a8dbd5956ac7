//! Validates a project's `needs`.

use std::collections::VecDeque;

use itertools::Itertools;

use super::file::Config;
use super::project::Project;
use crate::ProjectName;

/// Returns a message for each dependency that is unknown or lacks a target, and for a cycle.
pub(crate) fn problems(config: &Config, project: &Project) -> Vec<String> {
    let name = &project.name;
    let mut problems: Vec<_> = project
        .needs
        .iter()
        .filter_map(|dependency| dependency_problem(config, project, dependency))
        .collect();

    // Each cycle is reported once, at the first of its projects.
    let is_in_cycle = |other: &&ProjectName| config.stack.depends_on(other, name);
    if config.stack.dependencies_of(name).find(is_in_cycle) == Some(name) {
        let cycle = shortest_cycle(config, name).join(" needs ");
        problems.push(format!("`needs` has a cycle: {cycle}"));
    }
    problems
}

/// Checks that the dependency `name` exists, and is built for all of the project's targets.
fn dependency_problem(config: &Config, project: &Project, name: &ProjectName) -> Option<String> {
    let Some(dependency) = config.projects.get(name) else {
        let mut message = format!("there is no [project.{name}] table");
        let others = config.projects.keys().filter(|other| **other != project.name).join(", ");
        if !others.is_empty() {
            message += &format!("; the other projects are: {others}");
        }
        return Some(message);
    };
    if project.distributions.is_empty() && !dependency.distributions.is_empty() {
        let dependant = &project.name;
        return Some(format!(
            "{name} has `distributions`, and {dependant} has none; add some of them to {dependant}"
        ));
    }

    let targets = project.targets.iter().map(|target| &target.name);
    let missing = targets.filter(|target| dependency.target(target).is_none()).join(", ");
    if missing.is_empty() {
        return None;
    }
    Some(format!("{name} is not built for {missing}; add that distribution to its `distributions`"))
}

/// Returns the shortest chain of dependencies that leads from a project back to itself.
fn shortest_cycle<'a>(config: &'a Config, start: &'a ProjectName) -> Vec<&'a str> {
    let mut chains = VecDeque::from([vec![start]]);
    let mut seen = Vec::new();
    while let Some(chain) = chains.pop_front() {
        let Some(last) = chain.last().and_then(|last| config.projects.get(last)) else {
            continue;
        };
        for dependency in &last.needs {
            let longer = [&chain[..], &[dependency]].concat();
            if dependency == start {
                return longer.into_iter().map(ProjectName::as_str).collect();
            }
            if !seen.contains(&dependency) {
                seen.push(dependency);
                chains.push_back(longer);
            }
        }
    }
    Vec::new()
}
