//! `root`.

use anyhow::Result;

use super::console::Console;
use super::exit::Exit;
use crate::release::Session;
use crate::sandbox;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make the project's root with mmdebstrap, or replace it with a fresh one
    Create {
        /// May be left out where there is one
        project: Option<String>,
    },
}

pub fn run(args: Args, session: Session, console: &Console) -> Result<Exit> {
    let Action::Create { project } = args.action;
    let project = session.config.project(project.as_deref())?;
    let mut log = |line: &str| session.note(line);
    let path = sandbox::root::create(session.config, project, session.stop, &mut log)?;
    let result = serde_json::json!({ "project": project.name, "path": path.to_string_lossy() });
    console.result(&result, || {
        format!("The root of {} is ready in {}", project.name, path.display())
    })?;
    Ok(Exit::Done)
}
