//! Asks this machine's apt whether packages install together. It knows only those that it is given.

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::Apt;

pub fn is_there() -> bool {
    Apt::is_installed()
}

/// `index` is a `Packages` file, and each of `wanted` a `name=version`. Returns apt's reasons if it
/// cannot install them.
pub fn refusal(
    index: &str,
    wanted: &[String],
    architecture: &str,
    stop: &Stop,
) -> Result<Option<String>> {
    let directory = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
    std::fs::write(directory.path().join("Packages"), index)?;
    let apt = Apt::new(directory.path(), stop)?.architectures(architecture, architecture);
    let mut arguments = vec!["--simulate", "--with-source", "./Packages", "install"];
    arguments.extend(wanted.iter().map(String::as_str));
    match apt.run("apt-get", &arguments).context("cannot check that the channel still installs")? {
        Ok(_) => Ok(None),
        Err(complaint) if complaint.unmet.is_empty() => {
            bail!("apt cannot tell what installs: {}", complaint.text())
        }
        Err(complaint) => Ok(Some(complaint.unmet.join("\n  "))),
    }
}
