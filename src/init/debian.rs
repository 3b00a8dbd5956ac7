//! Reads a project's `debian/` directory.

use std::path::Path;

use anyhow::Result;
use debwright_deb::host_architecture;
use debwright_deb::own::SourceControl;
use debwright_deb::system;
use debwright_git::LocalClone;
use debwright_model::version::Version;
use itertools::Itertools;

use super::facts::capture;
use super::limits;

/// The facts about a `debian/` directory.
pub struct DebianDirectory {
    pub control: SourceControl,
    /// The version of the newest changelog entry.
    pub version: Option<Version>,
}

impl DebianDirectory {
    /// Returns `None` unless the top of the clone has the files that dpkg-buildpackage requires.
    pub fn read(clone: &LocalClone) -> Result<Option<Self>> {
        let control = Path::new(SourceControl::PATH);
        if !clone.has(control) || !clone.has(Path::new("debian/rules")) {
            return Ok(None);
        }
        let changelog = clone.text(Path::new("debian/changelog"));
        let version = capture(r"(?m)^[a-z0-9][\w.+-]* \(([^ ()]+)\)", &changelog);
        Ok(Some(Self {
            control: SourceControl::parse(limits::read(clone, control)?.as_bytes())?,
            version: version.and_then(|version| version.parse().ok()),
        }))
    }

    /// Returns the entries of Build-Depends, except those that are only for other architectures.
    fn build_depends(&self) -> impl Iterator<Item = &String> {
        let host = host_architecture();
        let is_host = move |name: &str| {
            name == "linux-any"
                || name.trim_start_matches("any-").trim_start_matches("linux-") == host
        };
        self.control.build_depends.iter().filter(move |entry| {
            let Some(list) = entry.split(['[', ']']).nth(1) else { return true };
            list.split([' ', '!']).any(is_host) != list.contains('!')
        })
    }

    /// Returns the first alternative of each entry of Build-Depends.
    pub fn build_packages(&self) -> Vec<String> {
        let entries = self.build_depends();
        let names = entries.filter_map(|entry| SourceControl::names_in(entry).next());
        let real_name = |name| if name == "debhelper-compat" { "debhelper" } else { name };
        names.map(real_name).chain(["fakeroot"]).sorted().dedup().map(String::from).collect()
    }

    /// Whether this machine lacks a package that the build is certain to need.
    pub fn has_unmet_dependency(&self) -> bool {
        let entries = self.build_depends();
        let choices = entries.map(|entry| SourceControl::names_in(entry).collect_vec());
        let choices = choices.chain([vec!["fakeroot"]]).collect_vec();
        let missing = system::missing_on_host(&choices.concat());
        choices.iter().any(|names| names.iter().all(|name| missing.contains(name)))
    }
}
