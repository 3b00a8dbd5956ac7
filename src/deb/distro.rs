//! Whether apt would prefer the distribution's package to ours of the same name.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::process::{self, Job};
use crate::stop::Stop;
use crate::version::DebVersion;

/// One warning for each name that the system's apt sources offer at a higher version.
pub fn outranked(
    names: &[String],
    version: &DebVersion,
    system: &Path,
    stop: &Stop,
) -> Vec<String> {
    if names.is_empty() || !system.join("var/lib/apt/lists").is_dir() {
        return Vec::new();
    }
    let offers = offers(names, system, stop).unwrap_or_else(|error| {
        tracing::debug!("cannot read apt's package lists: {error:#}");
        BTreeMap::new()
    });
    let warn = |(name, theirs): (String, DebVersion)| {
        format!(
            "the distribution has {name} {theirs}, which is higher than our {version}, so apt will prefer it. Give ours another name, or set `epoch = {}` in the `package` table, or pin our repository above 1000 in /etc/apt/preferences.d on each machine",
            theirs.epoch().unwrap_or(0).saturating_add(1)
        )
    };
    offers.into_iter().filter(|(_, theirs)| theirs > version).map(warn).collect()
}

/// The highest version of each name that is not one of our releases.
fn offers(names: &[String], system: &Path, stop: &Stop) -> Result<BTreeMap<String, DebVersion>> {
    let mut command = Command::new(process::find("apt-cache").context("there is no apt-cache")?);
    command.env_clear().env("LC_ALL", "C").env("PATH", process::SYSTEM_PATH);
    if system != Path::new("/") {
        let root = std::path::absolute(system)?;
        command.arg("-o").arg(format!("Dir={}", root.display()));
        command.arg("-o").arg(format!("Dir::State::status={}/var/lib/dpkg/status", root.display()));
        command.args(["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]);
    }
    command.args(["madison", "--"]).args(names);
    let text = Job::new(command, stop).timeout(Duration::from_secs(60)).text()?;
    let mut highest = BTreeMap::new();
    for line in text.lines().filter(|line| line.ends_with(" Packages")) {
        let mut cells = line.split('|').map(str::trim);
        if let Some(name) = cells.next().filter(|name| names.iter().any(|ours| ours == name))
            && let Some(Ok(version)) = cells.next().map(str::parse::<DebVersion>)
            && !is_release_of_ours(&version)
            && highest.get(name).is_none_or(|known| version > *known)
        {
            highest.insert(name.to_owned(), version);
        }
    }
    Ok(highest)
}

/// Whether it ends in a build number, as `6.2.0+3582.0-1` does.
fn is_release_of_ours(version: &DebVersion) -> bool {
    let build = version.upstream().rsplit_once('+').map(|(_, build)| build);
    version.revision() == Some("1")
        && build.is_some_and(|build| build.chars().all(|c| c.is_ascii_digit() || c == '.'))
}
