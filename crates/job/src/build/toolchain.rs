//! What a build ran with, for the release's manifest.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use debwright_base::process::Supervised;
use serde::{Deserialize, Serialize};

use super::cache_key::is_compiler_package;
use super::request::{Request, Variables};
use super::system::BuildSystem;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Toolchain {
    /// The first line of each tool's `--version`.
    pub tools: BTreeMap<String, String>,
    /// Every package on the build system with its version: the build may have used any of them.
    pub packages: BTreeMap<String, String>,
}

impl Toolchain {
    pub fn of(build: &Request) -> Result<Self> {
        let mut names = vec!["\"${CC:-cc}\"", "\"${CXX:-c++}\"", "ld"];
        if build.system != BuildSystem::Custom {
            names.extend(build.system.tools(build.config));
        }
        let script = format!(
            "for tool in {}; do said=$($tool --version 2>/dev/null) && printf '%s\\t%s\\n' \"$tool\" \"${{said%%\n*}}\"; done; true",
            names.join(" ")
        );
        let command = build.shell(&script, Variables::new())?;
        let listing =
            Supervised::new(command, build.stop).timeout(Duration::from_secs(60)).text()?;
        let tools = listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(tool, version)| (tool.to_owned(), version.to_owned()));
        Ok(Self {
            tools: tools.collect(),
            packages: installed_packages(build.sandbox.system_directory()),
        })
    }

    /// Whether a compiler's package has been upgraded or removed since this record was made.
    pub fn has_compiler_changed(&self, system: &Path) -> bool {
        let installed = installed_packages(system);
        self.packages.iter().any(|(name, version)| {
            is_compiler_package(name) && installed.get(name) != Some(version)
        })
    }

    /// What differs from an earlier build's, a line each.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let pairs = [(&earlier.tools, &self.tools), (&earlier.packages, &self.packages)];
        let changed = pairs.into_iter().flat_map(|(then, now)| {
            then.iter().filter(|(name, version)| now.get(*name) != Some(version)).map(
                |(name, version)| {
                    format!(
                        "{name} was {version}, and is {}",
                        now.get(name).map_or("gone", String::as_str)
                    )
                },
            )
        });
        changed.collect()
    }
}

/// Empty on a system without dpkg.
fn installed_packages(system: &Path) -> BTreeMap<String, String> {
    let installed = debwright_deb::system::installed(system).into_iter();
    installed
        .map(|package| {
            (format!("{}:{}", package.name, package.architecture), package.version.to_string())
        })
        .collect()
}
