//! `manuals`: the man pages and shell completions, made from the command line's own definition.

use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::{Generator, Shell};

const NAME: &str = env!("CARGO_PKG_NAME");

/// Fills `man/` and `completions/` in this directory.
pub fn write(mut command: clap::Command, directory: &Path) -> Result<()> {
    let (man, completions) = (directory.join("man"), directory.join("completions"));
    debwright_base::fs::create_dir(&man, 0o755)?;
    debwright_base::fs::create_dir(&completions, 0o755)?;
    clap_mangen::generate_to(command.clone(), &man)
        .with_context(|| format!("cannot write to {}", man.display()))?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, NAME, &mut script);
        debwright_base::fs::write_atomic(&completions.join(shell.file_name(NAME)), &script, 0o644)?;
    }
    Ok(())
}
