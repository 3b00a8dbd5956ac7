//! Shell commands that install packages into a throw-away root. The gates run them in a sandbox.

use std::path::Path;

use anyhow::Result;
use debwright_base::fs;
use debwright_base::text::shell_quote;
use itertools::Itertools;

use crate::package_file::PackageFile;

/// The directory, below the working directory, in which the commands find further packages.
pub const POOL: &str = "pool";

/// The directories in which the package manager keeps its own records.
pub const STATE_DIRECTORIES: [&str; 4] =
    ["/var/lib/dpkg", "/var/lib/apt", "/var/lib/ucf", "/var/lib/dkms"];

/// A command that succeeds if packages can be installed in the root.
pub const SELF_TEST: &str =
    "apt-get --version >/dev/null; touch /var/lib/dpkg/status /usr/lib/probe";

/// Defines `unpack PACKAGE TAR_OPTION`, which extracts a package into `/` without installing it.
pub const UNPACK_FUNCTION: &str =
    r#"unpack() { dpkg-deb --fsys-tarfile "$1" | tar -xC / --keep-directory-symlink "$2"; }"#;

/// Configures apt for the sandbox, which has one user, no network and nobody to answer questions.
/// apt therefore drops no privileges, has no sources and does not run debconf beforehand.
const SETUP: &str = r#"mkdir -p /tmp/apt/none /tmp/apt/lists/partial /tmp/apt/archives/partial
cat >/tmp/apt/conf <<E
APT::Sandbox::User "root"; APT::Install-Recommends "false";
Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "/tmp/apt/none";
Dir::State::Lists "/tmp/apt/lists"; Dir::Cache "/tmp/apt"; Dir::Log "/tmp/apt";
Dpkg::Use-Pty "false"; Dpkg::Options { "--force-unsafe-io"; "--force-confold"; };
#clear DPkg::Pre-Install-Pkgs;
E"#;
/// The apt command. A pool exists only for a named target or a project with dependencies.
const APT: &str = "apt-get -c /tmp/apt/conf -q -y --allow-downgrades \
    $([ ! -s pool/Packages ] || echo --with-source \"$PWD/pool/Packages\")";

/// Returns the commands that install these package files.
pub fn install(files: &[impl AsRef<Path>]) -> String {
    let files = files.iter().map(shell_quote).join(" ");
    format!("{SETUP}\n{APT} --reinstall install {files}")
}

/// Returns the commands that replace the root's own packages with packages from the pool, each
/// given as `name=version`.
pub fn replace_from_pool(packages: &[String]) -> String {
    if packages.is_empty() {
        String::new()
    } else {
        format!("{SETUP}\n{APT} --only-upgrade install {}\n", packages.join(" "))
    }
}

/// Returns the commands that satisfy these comma-separated dependencies from the pool.
pub fn satisfy(dependencies: &str) -> String {
    if dependencies.is_empty() {
        String::new()
    } else {
        format!("{SETUP}\n{APT} satisfy {}\n", shell_quote(dependencies))
    }
}

/// Returns the command that removes installed packages together with their configuration.
pub fn purge(names: &[&str]) -> String {
    format!("{APT} purge {}", names.join(" "))
}

/// Writes the index of a pool directory that contains these packages.
pub fn write_pool_index<'a>(
    pool: &Path,
    packages: impl Iterator<Item = &'a PackageFile>,
) -> Result<()> {
    let mut entries = Vec::new();
    for package in packages {
        let entry = index_entry(package, package.path().strip_prefix(pool)?)?;
        entries.push(format!("{entry}SHA256: {}\n\n", fs::sha256(package.path())?));
    }
    Ok(std::fs::write(pool.join("Packages"), entries.concat())?)
}

/// Returns an index with which apt can simulate the installation of these packages.
pub fn index_for_simulation<'a>(packages: impl Iterator<Item = &'a PackageFile>) -> Result<String> {
    packages.map(|package| Ok(index_entry(package, package.name.as_ref())? + "\n")).collect()
}

fn index_entry(package: &PackageFile, file: &Path) -> Result<String> {
    let size = package.path().metadata()?.len();
    Ok(format!("{}Filename: ./{}\nSize: {size}\n", package.deb.control, file.display()))
}

/// The part of a failed command's output that explains the failure.
pub struct Explanation<'a> {
    pub lines: &'a [String],
    pub hint: Option<&'static str>,
}

/// Finds the errors of apt and dpkg among their progress messages.
pub fn explain(output: &[String]) -> Option<Explanation<'_>> {
    const PROGRESS: [&str; 5] =
        ["Setting up ", "Unpacking ", "Preparing to ", "Removing ", "Purging "];
    const HINTS: [(&str, &str); 3] = [
        (
            "trying to overwrite",
            "declare Replaces and Breaks (or Conflicts) on the package that had the file",
        ),
        ("script", "fix the maintainer script"),
        (
            "Depends:",
            "correct the dependency; with a `root` table, add it to root.packages and run \
             `debwright root create`",
        ),
    ];

    let first_error = output.iter().position(|line| {
        line.starts_with("dpkg: error")
            || line.starts_with("E: ")
            || line.contains("unmet dependencies")
    })?;
    let mut start = first_error;
    if output[first_error].starts_with("dpkg") {
        // A failing script's own output comes just before dpkg's error.
        let is_progress = |line: &String| PROGRESS.iter().any(|word| line.starts_with(word));
        start -= output[..first_error]
            .iter()
            .rev()
            .take(4)
            .take_while(|line| !is_progress(line))
            .count();
    }
    let lines = &output[start..output.len().min(first_error + 6)];
    let hint = HINTS.iter().find(|(marker, _)| lines.iter().any(|line| line.contains(marker)));
    Some(Explanation { lines, hint: hint.map(|(_, hint)| *hint) })
}
