//! Asks the host's apt whether packages can be installed together. apt sees only the index that it
//! is given.

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::Apt;

/// Whether apt is installed on the host.
pub fn is_available() -> bool {
    Apt::is_installed()
}

/// Simulates an installation, and returns apt's reasons if it fails. `index` is the text of a
/// `Packages` file, and each entry of `wanted` has the form `name=version`.
pub(crate) fn installation_error(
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
    match apt.run("apt-get", &arguments).context("cannot check that the channel is installable")? {
        Ok(_) => Ok(None),
        Err(failure) if failure.unmet.is_empty() => {
            bail!("apt cannot determine which packages are installable: {}", failure.text())
        }
        Err(failure) => Ok(Some(failure.unmet.join("\n  "))),
    }
}
