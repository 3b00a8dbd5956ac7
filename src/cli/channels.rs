//! `promote` and `rollback`.

use anyhow::Result;

use super::Exit;
use super::console::Console;
use crate::release::Session;

#[derive(clap::Args)]
pub struct Promote {}

pub fn promote(_args: Promote, _session: Session, _console: &Console) -> Result<Exit> {
    anyhow::bail!("this command is not built yet")
}

#[derive(clap::Args)]
pub struct Rollback {}

pub fn rollback(_args: Rollback, _session: Session, _console: &Console) -> Result<Exit> {
    anyhow::bail!("this command is not built yet")
}
