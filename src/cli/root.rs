//! `root`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use debwright_base::error::Diagnostic;
use debwright_deb::roots;
use debwright_engine::session::Session;
use debwright_model::config::build::Build;
use debwright_model::config::{Config, Project};
use debwright_model::{Architecture, DistributionName, ProjectName, TargetName};
use serde_json::json;

use super::console::Console;
use super::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make the bare roots of a project's distributions, or its `root` table's root, afresh with mmdebstrap
    Create {
        /// Without one: the only project, or all distributions that projects use
        project: Option<String>,
        /// Only this distribution's roots
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },
}

/// What the command is to make.
pub enum Wish<'a> {
    RootTable(&'a Project),
    Distributions(Option<&'a Project>, BTreeSet<&'a DistributionName>),
}

impl Args {
    pub fn wish<'a>(&self, config: &'a Config) -> Result<Wish<'a>> {
        let Action::Create { project: name, distribution } = &self.action;
        let project = config.project(name.as_deref());
        let project = if name.is_some() { Some(project?) } else { project.ok() };
        if let Some(wanted) = distribution {
            let is_meant = |it: &&DistributionName| {
                project
                    .filter(|_| name.is_some())
                    .is_none_or(|project| project.distributions.contains(it))
            };
            let known = BTreeSet::from_iter(config.distributions.keys().filter(is_meant));
            let found = known.get(wanted).ok_or_else(|| {
                let names = Vec::from_iter(known.iter().map(|it| it.as_str())).join(", ");
                let others = if names.is_empty() { "none" } else { &names };
                Diagnostic::usage(format!(
                    "there is no distribution {wanted} to make roots for; there is: {others}"
                ))
            })?;
            return Ok(Wish::Distributions(project, [*found].into()));
        }
        let meant =
            config.projects.values().filter(|it| project.is_none_or(|own| own.name == it.name));
        let used = BTreeSet::from_iter(meant.flat_map(|it| &it.distributions));
        Ok(if used.is_empty() {
            Wish::RootTable(config.project(name.as_deref())?)
        } else {
            Wish::Distributions(project, used)
        })
    }
}

pub fn run(wish: Wish, session: Session, console: &Console) -> Result<Exit> {
    match wish {
        Wish::RootTable(project) => {
            let mut log = |line: &str| session.note(line);
            let path = roots::prebuilt::create(session.config, project, session.stop, &mut log)?;
            let result = json!({ "project": project.name, "path": path.to_string_lossy() });
            console.result(&result, || {
                format!("The root of {} is ready in {}", project.name, path.display())
            })?;
        }
        Wish::Distributions(project, names) => {
            let (project, mut made) = (project.map(|it| &it.name), Vec::new());
            for name in names {
                made.extend(create(session, &project.cloned().unwrap_or_default(), name)?);
            }
            let list = made.iter().map(|(target, path)| json!({ "target": target, "path": path }));
            let path = made.first().map(|(_, path)| path);
            let result = json!({ "project": project, "path": path, "roots": Vec::from_iter(list) });
            let line = |(target, path): &(TargetName, String)| {
                format!("The bare root of {target} is ready in {path}\n")
            };
            console.result(&result, || made.iter().map(line).collect())?;
        }
    }
    Ok(Exit::Done)
}

/// This machine's kind comes first, wanted or not: the layers of cross builds are made from it.
fn create(
    session: Session,
    project: &ProjectName,
    name: &DistributionName,
) -> Result<Vec<(TargetName, String)>> {
    let (table, own) = (&session.config.distributions[name], Architecture::host().into());
    let mut made = Vec::new();
    for architecture in
        [&own].into_iter().chain(table.architectures.iter().filter(|it| **it != own))
    {
        let target = TargetName::new(name, architecture);
        session.note(format!("making the bare root of {target}"));
        let wanted = roots::RootSpec::new(
            session.config,
            project,
            &target,
            table.suite.as_str(),
            &Build::default(),
        );
        let wanted = wanted.context("the target has no name")?;
        match roots::create(&wanted, session.stop, &mut |line| session.note(line)).with_context(|| target.to_string())? {
            Some(path) => made.push((target, path.display().to_string())),
            None => session.warn(format!(
                "{target} is built, but gets no bare root, and the tests that need one are skipped: {}",
                debwright_sandbox::no_emulation()
            )),
        }
    }
    Ok(made)
}
