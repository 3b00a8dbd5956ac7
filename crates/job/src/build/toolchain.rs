//! Records the tools and packages that a build has used, for the release's manifest.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use debwright_base::process::Supervised;
use debwright_deb::system;
use serde::{Deserialize, Serialize};

use super::cache_key::is_compiler_package;
use super::request::{Request, Variables};
use super::system::BuildSystem;

/// The versions of the tools and packages that were available to a build.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Toolchain {
    /// The first line of each tool's `--version`.
    pub tools: BTreeMap<String, String>,
    /// The version of every installed package, because the build may have used any of them.
    pub packages: BTreeMap<String, String>,
}

impl Toolchain {
    /// Queries the tools in the build's own environment.
    pub fn of(build: &Request) -> Result<Self> {
        let mut names = vec!["\"${CC:-cc}\"", "\"${CXX:-c++}\"", "ld"];
        if build.system != BuildSystem::Custom {
            names.extend(build.system.tools(build.config));
        }
        let script = format!(
            "for tool in {}; do output=$($tool --version 2>/dev/null) && \
             printf '%s\\t%s\\n' \"$tool\" \"${{output%%\n*}}\"; done; true",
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
    pub(crate) fn has_compiler_changed(&self, root: &Path) -> bool {
        let installed = installed_packages(root);
        self.packages.iter().any(|(name, version)| {
            is_compiler_package(name) && installed.get(name) != Some(version)
        })
    }

    /// Returns a line for each tool or package that has changed since an earlier build.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (old, new) in [(&earlier.tools, &self.tools), (&earlier.packages, &self.packages)] {
            for (name, old_version) in old {
                let new_version = new.get(name);
                if new_version != Some(old_version) {
                    let new_version = new_version.map_or("gone", String::as_str);
                    changes.push(format!("{name} was {old_version}, and is {new_version}"));
                }
            }
        }
        changes
    }
}

/// Returns the version of each installed package. The result is empty on a system without dpkg.
fn installed_packages(root: &Path) -> BTreeMap<String, String> {
    system::installed(root)
        .into_iter()
        .map(|package| {
            (format!("{}:{}", package.name, package.architecture), package.version.to_string())
        })
        .collect()
}
