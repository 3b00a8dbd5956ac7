//! What can be wrong with a project's `needs`.

use super::file::Config;
use super::project::Project;
use crate::ProjectName;

pub fn problems(config: &Config, project: &Project) -> Vec<String> {
    let (name, mut found) = (&project.name, Vec::new());
    for need in &project.needs {
        let Some(needed) = config.projects.get(need) else {
            let others = config.projects.keys().filter(|other| *other != name);
            let others = Vec::from_iter(others.map(ProjectName::as_str)).join(", ");
            let choice = if others.is_empty() { others } else { format!("; there is: {others}") };
            found.push(format!("there is no [project.{need}] table{choice}"));
            continue;
        };
        let lacking = project.targets.iter().filter(|it| needed.target(&it.name).is_none());
        match Vec::from_iter(lacking.map(|it| it.name.to_string())).join(", ") {
            _ if project.distributions.is_empty() && !needed.distributions.is_empty() => found
                .push(format!(
                    "{need} has `distributions`, and {name} has none; give it some of those"
                )),
            targets if targets.is_empty() => {}
            targets => found.push(format!(
                "{need} is not built for {targets}; add that distribution to its `distributions`"
            )),
        }
    }
    // Each circle is told once, at the first of its projects.
    let is_in_circle = |other: &&ProjectName| config.stack.depends_on(other, name);
    if config.stack.dependencies_of(name).find(is_in_circle) == Some(name) {
        found.push(format!("`needs` goes in a circle: {}", circle(config, name).join(" needs ")));
    }
    found
}

/// The shortest way from a project back to itself.
fn circle<'a>(config: &'a Config, start: &'a ProjectName) -> Vec<&'a str> {
    let (mut ways, mut seen) = (std::collections::VecDeque::from([vec![start]]), Vec::new());
    while let Some(way) = ways.pop_front() {
        let last = way.last().and_then(|last| config.projects.get(last));
        for need in last.iter().flat_map(|project| &project.needs) {
            let longer = [&way[..], &[need]].concat();
            if need == start {
                return longer.into_iter().map(ProjectName::as_str).collect();
            }
            if !seen.contains(&need) {
                seen.push(need);
                ways.push_back(longer);
            }
        }
    }
    Vec::new()
}
