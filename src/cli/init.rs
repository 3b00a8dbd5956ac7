//! `init`: writes a config for the repository in this directory, from what it finds there.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stop;
use debwright_git::LocalClone;

use super::console::Console;
use super::exit::Exit;
use crate::init::Draft;

#[derive(clap::Args)]
pub struct Args {
    /// The repository that holds the header with the build number, if that is not this one
    #[arg(long, value_name = "URL")]
    version_url: Option<String>,
}

pub fn run(args: Args, path: Option<&Path>, console: &Console) -> Result<Exit> {
    let path = path.unwrap_or(Path::new("config.toml"));
    ensure!(
        path.symlink_metadata().is_err(),
        Diagnostic::usage(format!(
            "{} is already there; name another file with -c",
            path.display()
        ))
    );
    let stop = Stop::default();
    let clone = LocalClone::find(Path::new("."), &stop).map_err(|error| {
        anyhow!(Diagnostic::usage(format!(
            "run `init` in a clone of your library: {}",
            describe(&error)
        )))
    })?;
    let Draft { text, found, to_do, packages } =
        Draft::of(&clone, args.version_url.as_deref(), &stop)?;
    debwright_base::fs::write_atomic(path, text.as_bytes(), 0o640)?;
    let result = serde_json::json!({
        "config": std::path::absolute(path)?.to_string_lossy(),
        "found": found,
        "to_do": to_do,
        "build_packages": packages,
    });
    console.result(&result, || {
        let list =
            |items: &[String]| String::from_iter(items.iter().map(|it| format!("  - {it}\n")));
        let left = if to_do.is_empty() { "" } else { "Left for you:\n" };
        format!(
            "Wrote {}:\n{}{left}{}Next: debwright check, then debwright release",
            path.display(),
            list(&found),
            list(&to_do)
        )
    })?;
    Ok(Exit::Done)
}
