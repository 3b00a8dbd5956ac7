//! `manuals`: generates the man pages and shell completions from the clap definitions.

use std::path::Path;

use anyhow::{Context, Result};
use clap_complete::{Generator, Shell};
use debwright_base::fs::{create_dir, write_atomic};

const NAME: &str = env!("CARGO_PKG_NAME");

/// Writes the man pages to `man/` and the completions to `completions/` in this directory.
pub fn write(mut command: clap::Command, directory: &Path) -> Result<()> {
    let man = directory.join("man");
    let completions = directory.join("completions");
    create_dir(&man, 0o755)?;
    create_dir(&completions, 0o755)?;

    clap_mangen::generate_to(command.clone(), &man)
        .with_context(|| format!("cannot write to {}", man.display()))?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, NAME, &mut script);
        write_atomic(&completions.join(shell.file_name(NAME)), &script, 0o644)?;
    }
    Ok(())
}
