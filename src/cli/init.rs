//! `init`: writes a config for the git repository in the current directory.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::error::{Diagnostic, ErrorKind, ResultExt};
use debwright_base::fs::write_atomic;
use debwright_base::stop::Stop;
use debwright_git::LocalClone;
use debwright_model::config::package::Packager;
use serde_json::json;

use super::console::Console;
use super::exit::Exit;
use crate::init::Draft;

#[derive(clap::Args)]
pub struct Args {
    /// The repository that contains the header with the build number, if it is a different one
    ///
    /// The URL may also be a local path. That repository must have a header that defines a build
    /// number, such as `#define BUILD_NUMBER 12`.
    #[arg(long, value_name = "URL")]
    version_url: Option<String>,
    /// What makes the packages: debwright, debian or cpack
    ///
    /// This sets `package.from`. The default is `debian` if the clone has a `debian/` directory,
    /// and otherwise `debwright`.
    #[arg(long, value_name = "PACKAGER")]
    from: Option<Packager>,
}

pub fn run(args: Args, path: Option<&Path>, console: &Console) -> Result<Exit> {
    let path = path.unwrap_or(Path::new("config.toml"));
    ensure!(
        path.symlink_metadata().is_err(),
        Diagnostic::usage(format!("{} already exists", path.display()))
            .cli_hint("name another file with -c")
    );

    let stop = Stop::default();
    let clone = LocalClone::find(Path::new("."), &stop)
        .context("cannot find a git repository here")
        .with_kind(ErrorKind::Usage)
        .hint("run `debwright init` in a clone of your library")?;
    let Draft { text, found, to_do, packages } =
        Draft::of(&clone, args.version_url.as_deref(), args.from, &stop)?;
    write_atomic(path, text.as_bytes(), 0o640)?;

    let result = json!({
        "config": std::path::absolute(path)?.to_string_lossy(),
        "found": found,
        "to_do": to_do,
        "build_packages": packages,
    });
    console.result(&result, || {
        let mut output = format!("Wrote {}:\n{}", path.display(), bullet_list(&found));
        if !to_do.is_empty() {
            output += &format!("Left for you:\n{}", bullet_list(&to_do));
        }
        output + "Next: debwright check, then debwright release"
    })?;
    Ok(Exit::Done)
}

fn bullet_list(items: &[String]) -> String {
    items.iter().map(|item| format!("  - {item}\n")).collect()
}
