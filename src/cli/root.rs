//! `root`.

use anyhow::Result;

use super::Exit;
use super::console::Console;
use crate::release::Session;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _session: Session, _console: &Console) -> Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
