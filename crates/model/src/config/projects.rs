//! Gives each project its name and its targets, and finds what is wrong between its keys.

use std::collections::{BTreeMap, BTreeSet};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::distribution::Distribution;
use super::file::Config;
use super::needs;
use super::problems::{Problem, deserialize, span_of};
use super::project::Project;
use super::recipe::Recipe;
use super::root::Suite;
use super::target::{self, Target};
use crate::{DistributionName, Stack, TargetName};

/// The dotted path of a key, and a message.
type Conflicts = Vec<(String, String)>;
type Distributions = BTreeMap<DistributionName, Distribution>;

pub fn complete(config: &mut Config, document: &Spanned<DeTable>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (name, distribution) in &config.distributions {
        for (key, message) in distribution.problems() {
            let root = DeValue::Table(document.get_ref().clone());
            let span = span_of(&root, &format!("distribution.{name}.{key}"));
            problems.push((span.unwrap_or_default(), message));
        }
    }
    for (name, executor) in &config.executors {
        let table =
            document.get_ref().get("executor").and_then(|it| it.get_ref().get(name.as_str()));
        let found = executor.problems().into_iter().map(|(key, text)| (key.into(), text.into()));
        problems.extend(table.map(|table| placed(table, found.collect())).into_iter().flatten());
    }
    let written = document.get_ref().get("project").and_then(|it| it.get_ref().as_table());
    for (key, table) in written.into_iter().flatten() {
        let Ok(name) = key.get_ref().parse() else { continue };
        let Some(project) = config.projects.get_mut(&name) else { continue };
        project.name = name;
        let names = target_names(project, &config.distributions);
        let mut conflicts = conflicts(project);
        // A list that could not be read has been named, and is missing for that reason alone.
        let is_unread = project.distributions.is_empty()
            && table.get_ref().get("distributions").is_some_and(|list| {
                list.get_ref().as_array().is_none_or(|names| !names.is_empty())
            });
        if !is_unread {
            conflicts.extend(target_conflicts(project, &config.distributions, &names));
        }
        conflicts.extend(unknown_executors(project, table.get_ref(), document.get_ref()));
        problems.extend(placed(table, conflicts));
        let own = target_of(TargetName::default(), project, table, None);
        project.recipe = own.recipe.clone();
        if project.distributions.is_empty() {
            project.targets = vec![own];
        }
        for (name, suite) in names {
            project.targets.extend(named_target(name, suite, table, &mut problems));
        }
    }
    config.stack =
        Stack::new(&config.projects.iter().map(|(name, it)| (name, &it.needs)).collect());
    for (key, table) in written.into_iter().flatten() {
        let project = key.get_ref().parse().ok().and_then(|name| config.projects.get(&name));
        let found = project.iter().flat_map(|project| needs::problems(config, project));
        problems.extend(placed(table, found.map(|text| ("needs".to_owned(), text)).collect()));
    }
    problems
}

fn placed(project: &Spanned<DeValue>, conflicts: Conflicts) -> impl Iterator<Item = Problem> {
    let place = |keys: &str| span_of(project.get_ref(), keys).unwrap_or(project.span());
    conflicts.into_iter().map(move |(keys, message)| (place(&keys), message))
}

/// Goes by the tables as written, since one that could not be read has been named already.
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

fn target_names<'a>(project: &Project, all: &'a Distributions) -> Vec<(TargetName, &'a Suite)> {
    let mut names = Vec::new();
    for (name, distribution) in all.iter().filter(|it| project.distributions.contains(it.0)) {
        let targets = distribution.architectures.iter().map(|it| TargetName::new(name, it));
        names.extend(targets.map(|target| (target, &distribution.suite)));
    }
    names
}

fn target_of(
    name: TargetName,
    tables: &Project,
    written: &Spanned<DeValue>,
    suite: Option<&Suite>,
) -> Target {
    let recipe = target::written(written).map(|it| Recipe::of(&it, &name, suite));
    Target {
        name,
        build: tables.build.clone(),
        package: tables.package.clone(),
        verify: tables.verify.clone(),
        recipe: recipe.unwrap_or_default(),
        executor: tables.executor.clone(),
    }
}

/// The merged table is read as a project of its own, so it gets the same checks and messages.
fn named_target(
    name: TargetName,
    suite: &Suite,
    project: &Spanned<DeValue>,
    problems: &mut Vec<Problem>,
) -> Option<Target> {
    let (merged, clashes) = target::merged(project.get_ref().as_table()?, &name);
    problems.extend(placed(project, clashes));
    let merged = Spanned::new(project.span(), DeValue::Table(merged));
    let holding = |key: &'static str, value| {
        DeTable::from_iter([(Spanned::new(project.span(), key.into()), value)])
    };
    let projects = DeValue::Table(holding("merged", merged.clone()));
    let document = holding("project", Spanned::new(project.span(), projects));
    let (config, found) = deserialize(Spanned::new(project.span(), document));
    problems.extend(found);
    let tables = config?.projects.into_values().next()?;
    problems.extend(placed(&merged, conflicts(&tables)));
    Some(target_of(name, &tables, &merged, Some(suite)))
}

fn target_conflicts(
    project: &Project,
    all: &Distributions,
    targets: &[(TargetName, &Suite)],
) -> Conflicts {
    let mut found = Conflicts::new();
    let mut add = |key: &str, message: String| found.push((key.to_owned(), message));
    let unknown =
        BTreeSet::from_iter(project.distributions.iter().filter(|it| !all.contains_key(it)));
    for name in &unknown {
        add("distributions", format!("there is no [distribution.{name}] table"));
    }
    if project.distributions.is_empty() {
        if !project.build.packages.is_empty() && project.root.is_some() {
            let why = "a `root` table has its own list of packages; move these there";
            add("build.packages", why.to_owned());
        }
        if !project.on.is_empty() {
            add("on", "`on` needs the project's `distributions`".to_owned());
        }
        return found;
    }
    if project.root.is_some() {
        let why = "each distribution has its own roots; remove this table, and move its packages to build.packages";
        add("root", why.to_owned());
    }
    let is_idle = |key: &&String| !targets.iter().any(|(name, _)| name.answers_to(key));
    for key in project.on.keys().filter(is_idle).filter(|_| unknown.is_empty()) {
        let names = Vec::from_iter(targets.iter().map(|(name, _)| name.to_string())).join(", ");
        add(&format!("on.{key}"), format!("{key:?} fits none of the project's targets: {names}"));
    }
    found
}

fn conflicts(project: &Project) -> Conflicts {
    let mut found = Vec::new();
    if !project.build.run.is_empty() && !project.build.args.is_empty() {
        found.push((
            "build.args".to_owned(),
            "`args` has no effect beside `run`; put them into the `run` lines".to_owned(),
        ));
    }
    if !project.build.run.is_empty() && project.build.test {
        found.push((
            "build.test".to_owned(),
            "`test` has no effect beside `run`; add the tests to the `run` lines".to_owned(),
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
