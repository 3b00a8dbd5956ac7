//! `root create`: creates a prebuilt root, or the base roots of the managed distributions.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use debwright_base::error::Diagnostic;
use debwright_deb::roots::{self, LayerContents, RootSpec};
use debwright_engine::session::Session;
use debwright_model::config::{Config, Project};
use debwright_model::{Architecture, DistributionName, ProjectName, TargetName};
use debwright_sandbox::no_emulation;
use itertools::Itertools;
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
    /// Create or replace a project's roots with mmdebstrap
    ///
    /// For a project with `distributions`, this creates the base root of each distribution and
    /// architecture. That requires bubblewrap, but not sudo. With sudo, the command acts as the
    /// owner of the state directory, which is what the service needs. Run it again after adding a
    /// distribution or an architecture, or after changing a `suite`.
    ///
    /// For a project with a `root` table, this creates that root. Run it again to get updates or to
    /// apply a changed table. The new root is built separately, and replaces the old root once no
    /// run is using it. After a failure, the old root stays. A root that you made yourself is never
    /// replaced.
    ///
    /// A `root` table requires sudo, or else `uidmap` and a range for your user in /etc/subuid and
    /// /etc/subgid. The new root is given to the owner of the state directory. The scripts of its
    /// packages run as the calling user, outside the sandbox.
    ///
    /// The command needs network access, and room for two copies of a root in $TMPDIR (by default
    /// /var/tmp).
    Create {
        /// The project [default: the only project, or all distributions that any project uses]
        project: Option<String>,
        /// Create only this distribution's base roots
        #[arg(long, value_name = "NAME")]
        distribution: Option<DistributionName>,
    },
}

/// The roots that the command is asked to create.
pub enum RootRequest<'a> {
    /// The root of the project's `root` table.
    Prebuilt(&'a Project),
    /// The base roots of these distributions, and the project that they are for, if there is one.
    Managed(Option<&'a Project>, BTreeSet<&'a DistributionName>),
}

impl Args {
    /// Works out from the arguments and the config which roots to create.
    pub fn resolve<'a>(&self, config: &'a Config) -> Result<RootRequest<'a>> {
        let Action::Create { project: name, distribution } = &self.action;
        let named_project = name.as_deref().map(|name| config.project(Some(name))).transpose()?;
        let project = named_project.or_else(|| config.project(None).ok());

        if let Some(wanted) = distribution {
            let is_used = |distribution: &&DistributionName| {
                named_project.is_none_or(|project| project.distributions.contains(distribution))
            };
            let known: BTreeSet<_> = config.distributions.keys().filter(is_used).collect();
            let Some(&found) = known.get(wanted) else {
                let names =
                    if known.is_empty() { "none".to_owned() } else { known.iter().join(", ") };
                bail!(Diagnostic::usage(format!(
                    "there is no distribution {wanted} to make roots for; available: {names}"
                )));
            };
            return Ok(RootRequest::Managed(project, [found].into()));
        }

        let used: BTreeSet<_> = match project {
            Some(project) => project.distributions.iter().collect(),
            None => config.projects.values().flat_map(|project| &project.distributions).collect(),
        };
        if used.is_empty() {
            Ok(RootRequest::Prebuilt(config.project(name.as_deref())?))
        } else {
            Ok(RootRequest::Managed(project, used))
        }
    }
}

pub fn run(request: RootRequest, session: Session, console: &Console) -> Result<Exit> {
    match request {
        RootRequest::Prebuilt(project) => {
            let mut log = |line: &str| session.note(line);
            let path = roots::prebuilt::create(session.config, project, session.stop, &mut log)?;
            let result = json!({ "project": project.name, "path": path.to_string_lossy() });
            console.result(&result, || {
                format!("The root of {} is ready in {}", project.name, path.display())
            })?;
        }
        RootRequest::Managed(project, distributions) => {
            let project = project.map(|project| &project.name);
            let name = project.cloned().unwrap_or_default();
            let mut created = Vec::new();
            for distribution in distributions {
                created.extend(create_base_roots(session, &name, distribution)?);
            }

            let roots: Vec<_> = created
                .iter()
                .map(|(target, path)| json!({ "target": target, "path": path }))
                .collect();
            let first_path = created.first().map(|(_, path)| path);
            let result = json!({ "project": project, "path": first_path, "roots": roots });
            let line = |(target, path): &(TargetName, String)| {
                format!("The base root of {target} is ready in {path}\n")
            };
            console.result(&result, || created.iter().map(line).collect())?;
        }
    }
    Ok(Exit::Done)
}

/// Creates a distribution's base root for each architecture, and returns the targets and paths.
///
/// The host's architecture comes first, even if the distribution does not list it, because the
/// build layers for cross builds are made from that root.
fn create_base_roots(
    session: Session,
    project: &ProjectName,
    name: &DistributionName,
) -> Result<Vec<(TargetName, String)>> {
    let distribution = &session.config.distributions[name];
    let suite = distribution.suite.as_str();
    let host = Architecture::host().into();
    let foreign = distribution.architectures.iter().filter(|architecture| **architecture != host);

    let mut created = Vec::new();
    for architecture in [&host].into_iter().chain(foreign) {
        let target = TargetName::new(name, architecture);
        session.note(format!("making the base root of {target}"));
        let spec = RootSpec::new(session.config, project, &target, suite, LayerContents::default())
            .context("the target has no name")?;
        let path = roots::create(&spec, session.stop, &mut |line| session.note(line))
            .with_context(|| target.to_string())?;
        match path {
            Some(path) => created.push((target, path.display().to_string())),
            None => session.warn(format!(
                "{target} can be built, but gets no base root, so the tests that need one are \
                 skipped: {}",
                no_emulation().to_text()
            )),
        }
    }
    Ok(created)
}
