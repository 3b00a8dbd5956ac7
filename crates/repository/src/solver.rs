//! Asks this machine's apt whether packages install together. It knows only those that it is given.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use debwright_base::fs;
use debwright_base::process::{self, SYSTEM_PATH, Supervised};
use debwright_base::stop::Stop;

/// None of this machine's sources, packages, settings or hooks.
const CONFIG: &str = r#"Dir::Etc::Parts "/dev/null"; Dir::Etc::Main "/dev/null";
Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "/dev/null";
Dir::Etc::Preferences "/dev/null"; Dir::Etc::PreferencesParts "/dev/null";
Dir::State::status "/dev/null"; Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";
APT::Install-Recommends "false"; APT::Cmd::Pattern-Only "true"; Debug::NoLocking "true";
"#;

pub fn is_there() -> bool {
    process::find_in(SYSTEM_PATH, "apt-get").is_some()
}

/// `index` is a `Packages` file, and each of `wanted` a `name=version`. Returns apt's reasons if it
/// cannot install them.
pub fn refusal(
    index: &str,
    wanted: &[String],
    architecture: &str,
    stop: &Stop,
) -> Result<Option<String>> {
    let apt = process::find_in(SYSTEM_PATH, "apt-get");
    let mut command = Command::new(apt.context(
        "checking that the channel still installs requires apt; install the package apt",
    )?);
    let folder = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
    let [config, packages] = ["config", "Packages"].map(|name| folder.path().join(name));
    std::fs::write(&config, CONFIG)?;
    std::fs::write(&packages, index)?;
    command.env_clear().env("PATH", SYSTEM_PATH).env("APT_CONFIG", config);
    command.args(
        ["State", "Cache", "Log"].map(|it| format!("-oDir::{it}={}", folder.path().display())),
    );
    command.args(["Architecture", "Architectures"].map(|it| format!("-oAPT::{it}={architecture}")));
    command.args(["-q", "--simulate", "--with-source"]).arg(packages).arg("install").args(wanted);

    let output = Supervised::new(command, stop).timeout(Duration::from_secs(600)).capture()?;
    if output.status.success() {
        return Ok(None);
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    let unmet = printed.lines().skip_while(|line| !line.contains("unmet dependencies")).skip(1);
    let lines = Vec::from_iter(unmet.map(str::trim).filter(|line| !line.is_empty()).take(8));
    if lines.is_empty() {
        bail!("apt cannot tell what installs: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(Some(lines.join("\n  ")))
}
