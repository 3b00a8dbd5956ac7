//! Completes the parsed projects with their names and targets, and finds conflicts between keys.

use std::collections::BTreeMap;

use itertools::Itertools;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::distribution::Distribution;
use super::file::Config;
use super::package::Packager;
use super::problems::{Problem, deserialize, span_of};
use super::project::Project;
use super::recipe::Recipe;
use super::root::Suite;
use super::target::{self, Target};
use super::{maintenance, needs};
use crate::{DistributionName, Stack, TargetName};

/// The dotted path of each conflicting key, with a message.
type Conflicts = Vec<(String, String)>;
type Distributions = BTreeMap<DistributionName, Distribution>;

/// Fills in the fields that serde skips: each project's name, recipe and targets, and the
/// dependency graph. Returns the problems that it finds.
pub(crate) fn complete(config: &mut Config, document: &Spanned<DeTable>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, distribution) in &config.distributions {
        for (key, message) in distribution.problems() {
            let root = DeValue::Table(document.get_ref().clone());
            let span = span_of(&root, &format!("distribution.{name}.{key}"));
            problems.push((span.unwrap_or_default(), message));
        }
    }
    for (name, executor) in &config.executors {
        let executors = document.get_ref().get("executor");
        let Some(table) = executors.and_then(|all| all.get_ref().get(name.as_str())) else {
            continue;
        };
        let conflicts =
            executor.problems().into_iter().map(|(key, message)| (key.into(), message.into()));
        problems.extend(with_spans(table, conflicts.collect()));
    }

    let written = document.get_ref().get("project").and_then(|all| all.get_ref().as_table());
    for (key, table) in written.into_iter().flatten() {
        let Ok(name) = key.get_ref().parse() else { continue };
        let Some(project) = config.projects.get_mut(&name) else { continue };
        project.name = name;
        let names = target_names(project, &config.distributions);
        let mut conflicts = conflicts(project);
        // An invalid list has been reported and removed, so its absence must not cause more errors.
        let is_list_invalid = project.distributions.is_empty()
            && table.get_ref().get("distributions").is_some_and(|list| {
                list.get_ref().as_array().is_none_or(|names| !names.is_empty())
            });
        if !is_list_invalid {
            conflicts.extend(target_conflicts(project, &config.distributions, &names));
        }
        conflicts.extend(unknown_executors(project, table.get_ref(), document.get_ref()));
        problems.extend(with_spans(table, conflicts));

        add_targets(project, table, &config.distributions, &mut problems);
        add_branches(project, table, &config.distributions, &mut problems);
    }

    let dependencies = config.projects.iter().map(|(name, project)| (name, &project.needs));
    config.stack = Stack::new(&dependencies.collect());
    for (key, table) in written.into_iter().flatten() {
        let Ok(name) = key.get_ref().parse() else { continue };
        let Some(project) = config.projects.get(&name) else { continue };
        let messages = needs::problems(config, project);
        let conflicts = messages.into_iter().map(|message| ("needs".to_owned(), message));
        problems.extend(with_spans(table, conflicts.collect()));
    }
    problems
}

fn add_targets(
    project: &mut Project,
    table: &Spanned<DeValue>,
    distributions: &Distributions,
    problems: &mut Vec<Problem>,
) {
    let unnamed = target_of(TargetName::default(), project, table, None);
    project.recipe = unnamed.recipe.clone();
    if project.distributions.is_empty() {
        project.targets = vec![unnamed];
    }
    for (name, suite) in target_names(project, distributions) {
        project.targets.extend(named_target(name, suite, table, problems));
    }
}

/// Makes the settings of each maintenance branch, by applying its table to the project's.
fn add_branches(
    project: &mut Project,
    table: &Spanned<DeValue>,
    distributions: &Distributions,
    problems: &mut Vec<Problem>,
) {
    let Some(written) = table.get_ref().as_table() else { return };
    let tables = written.get("maintenance").and_then(|all| all.get_ref().as_table());
    for (key, overrides) in tables.into_iter().flatten() {
        let Ok(branch) = key.get_ref().parse() else { continue };
        // A table without a channel has already been reported.
        if overrides.get_ref().get("channel").is_none() {
            continue;
        }
        let merged = DeValue::Table(maintenance::merged(written, &branch, overrides));
        let merged = Spanned::new(table.span(), merged);
        let Some(mut line) = parse_merged(&merged, problems) else { continue };
        line.name = project.name.clone();
        line.maintenance_branch = Some(branch);
        add_targets(&mut line, &merged, distributions, problems);
        problems.extend(maintenance::problem(project, &line).map(|message| (key.span(), message)));
        project.branches.push(line);
    }
}

/// Looks up where each conflicting key is in the file. A missing key gets the span of the table.
fn with_spans(table: &Spanned<DeValue>, conflicts: Conflicts) -> impl Iterator<Item = Problem> {
    let span = |keys: &str| span_of(table.get_ref(), keys).unwrap_or(table.span());
    conflicts.into_iter().map(move |(keys, message)| (span(&keys), message))
}

/// Finds references to executors that do not exist. It looks at the raw TOML, because an executor
/// whose table is invalid has already been reported.
fn unknown_executors(project: &Project, written: &DeValue, document: &DeTable) -> Conflicts {
    let on = project.on.keys().map(|key| vec!["on", key]);
    let mut found = Conflicts::new();
    for table in [Vec::new()].into_iter().chain(on) {
        for key in [&["executor"][..], &["verify", "executor"]] {
            let path = [&table, key].concat();
            let value =
                path.iter().try_fold(written, |value, key| Some(value.get(*key)?.get_ref()));
            let Some(name) = value.and_then(DeValue::as_str).map(str::trim) else { continue };
            if document.get("executor").and_then(|all| all.get_ref().get(name)).is_none() {
                found.push((path.join("."), format!("there is no [executor.{name}] table")));
            }
        }
    }
    found
}

/// Lists the project's named targets, each with the suite of its distribution.
fn target_names<'a>(project: &Project, all: &'a Distributions) -> Vec<(TargetName, &'a Suite)> {
    let mut names = Vec::new();
    for (name, distribution) in all {
        if !project.distributions.contains(name) {
            continue;
        }
        for architecture in &distribution.architectures {
            names.push((TargetName::new(name, architecture), &distribution.suite));
        }
    }
    names
}

/// Makes a target from a project's tables, given both parsed and as raw TOML.
fn target_of(
    name: TargetName,
    tables: &Project,
    written: &Spanned<DeValue>,
    suite: Option<&Suite>,
) -> Target {
    let recipe = target::to_value(written).map(|table| Recipe::of(&table, &name, suite));
    Target {
        name,
        build: tables.build.clone(),
        package: tables.package.clone(),
        verify: tables.verify.clone(),
        recipe: recipe.unwrap_or_default(),
        executor: tables.executor.clone(),
    }
}

/// Makes a target by applying its `on` tables.
fn named_target(
    name: TargetName,
    suite: &Suite,
    project: &Spanned<DeValue>,
    problems: &mut Vec<Problem>,
) -> Option<Target> {
    let (merged, clashes) = target::merged(project.get_ref().as_table()?, &name);
    problems.extend(with_spans(project, clashes));
    let merged = Spanned::new(project.span(), DeValue::Table(merged));

    let tables = parse_merged(&merged, problems)?;
    Some(target_of(name, &tables, &merged, Some(suite)))
}

/// Parses a table with overrides as a project of its own, so that it gets the same validation and
/// messages.
fn parse_merged(merged: &Spanned<DeValue>, problems: &mut Vec<Problem>) -> Option<Project> {
    // Wrap the table in a document of its own: `[project.merged]`.
    let span = merged.span();
    let table_with = |key: &'static str, value| {
        let mut table = DeTable::new();
        table.insert(Spanned::new(span.clone(), key.into()), value);
        table
    };
    let projects = DeValue::Table(table_with("merged", merged.clone()));
    let document = table_with("project", Spanned::new(span.clone(), projects));

    let (config, found) = deserialize(Spanned::new(span, document));
    problems.extend(found);
    let project = config?.projects.into_values().next()?;
    problems.extend(with_spans(merged, conflicts(&project)));
    Some(project)
}

/// Finds conflicts between `distributions`, `root`, `on` and `build.packages`.
fn target_conflicts(
    project: &Project,
    all: &Distributions,
    targets: &[(TargetName, &Suite)],
) -> Conflicts {
    let mut found = Conflicts::new();
    let mut add = |key: &str, message: String| found.push((key.to_owned(), message));
    let unknown = project.distributions.iter().filter(|name| !all.contains_key(name)).collect_vec();
    for name in &unknown {
        add("distributions", format!("there is no [distribution.{name}] table"));
    }
    if project.distributions.is_empty() {
        if !project.build.packages.is_empty() && project.root.is_some() {
            let message = "a `root` table has its own list of packages; move these there";
            add("build.packages", message.to_owned());
        }
        if !project.on.is_empty() {
            add("on", "`on` needs the project's `distributions`".to_owned());
        }
        return found;
    }
    if project.root.is_some() {
        let message = "each distribution has its own roots; remove this table, and move its \
                       packages to build.packages";
        add("root", message.to_owned());
    }
    // An `on` table may be meant for an unknown distribution, which has been reported above.
    if unknown.is_empty() {
        for key in project.on.keys() {
            if !targets.iter().any(|(name, _)| name.matches(key)) {
                let names = targets.iter().map(|(name, _)| name).join(", ");
                let message = format!("{key:?} matches none of the project's targets: {names}");
                add(&format!("on.{key}"), message);
            }
        }
    }
    found
}

/// Finds conflicts within the project's `build`, `version`, `commit` and `package` tables.
fn conflicts(project: &Project) -> Conflicts {
    let mut found = Vec::new();
    if !project.build.run.is_empty() && !project.build.args.is_empty() {
        found.push((
            "build.args".to_owned(),
            "`args` has no effect with `run`; put the arguments into the `run` commands".to_owned(),
        ));
    }
    if !project.build.run.is_empty() && project.build.runs_tests() {
        found.push((
            "build.test".to_owned(),
            "`test` has no effect with `run`; add the tests to the `run` commands".to_owned(),
        ));
    }
    let packager = project.package.as_ref().map(|package| package.from).unwrap_or_default();
    let ignored = [
        ("run", packager != Packager::Debwright && !project.build.run.is_empty()),
        ("args", packager == Packager::Debian && !project.build.args.is_empty()),
    ];
    for (key, _) in ignored.into_iter().filter(|(_, is_ignored)| *is_ignored) {
        found.push((
            format!("build.{key}"),
            format!("`{key}` has no effect with `package.from = \"{packager}\"`"),
        ));
    }
    for (key, message) in project.version.iter().flat_map(|header| header.problems()) {
        found.push((format!("version.{key}"), message));
    }
    let has_file = project.version.as_ref().is_none_or(|header| header.file.is_some());
    for (key, message) in project.commit.problems(has_file) {
        found.push((format!("commit.{key}"), message));
    }
    for (key, message) in project.package.iter().flat_map(|package| package.problems()) {
        found.push((format!("package.{key}"), message));
    }
    found
}
