//! Searches apt's package lists.
//!
//! The results are cached. The search would otherwise be the longest part of a release, and a
//! stable distribution changes its main list only a few times a year.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use debwright_base::fs;
use debwright_base::process::{self, Supervised};
use debwright_base::stop::Stop;
use debwright_model::version::{Relation, Version};
use debwright_payload::tree::{directory_of, name_of};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::paragraph::DEPENDS;
use crate::system;

/// The directory of the host's package lists.
pub const HOST_LISTS: &str = "/var/lib/apt/lists";

/// A package as a package list describes it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ListedPackage {
    pub name: String,
    pub version: Version,
    pub architecture: String,
    pub size: u64,
    pub source: String,
    pub provides: Vec<String>,
    /// The entries of Depends and Pre-Depends.
    pub depends: Vec<String>,
}

impl ListedPackage {
    /// Whether the package has or provides one of the names.
    pub fn has_or_provides(&self, names: &BTreeSet<String>) -> bool {
        names.contains(&self.name) || self.provides.iter().any(|name| names.contains(name))
    }
}

/// The result of a search, as it is cached.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct PackageLists {
    names: BTreeSet<String>,
    /// The packages found in each list, by the list's [`fingerprint`].
    found: BTreeMap<String, Vec<ListedPackage>>,
}

impl PackageLists {
    /// Returns the packages that have or provide one of the names, and for a library all packages
    /// of the same source. Returns `None` if `directory` has no readable list.
    pub fn search(
        directory: &Path,
        names: &BTreeSet<String>,
        cache_file: Option<&Path>,
        stop: &Stop,
    ) -> Option<Vec<ListedPackage>> {
        Self::search_with(related, directory, names, cache_file, stop)
    }

    /// Returns the packages that depend on one of the names.
    pub(crate) fn dependants(
        directory: &Path,
        names: &BTreeSet<String>,
        cache_file: Option<&Path>,
        stop: &Stop,
    ) -> Option<Vec<ListedPackage>> {
        Self::search_with(dependants, directory, names, cache_file, stop)
    }

    /// Returns a text that changes whenever one of the lists does.
    pub fn fingerprint(directory: &Path) -> Result<String> {
        foreign_lists(directory)?
            .iter()
            .sorted()
            .map(|list| Ok(fingerprint(list)? + "\n"))
            .collect()
    }

    /// Returns when a list was last downloaded.
    pub fn last_change(directory: &Path) -> Option<Timestamp> {
        let lists = foreign_lists(directory).ok()?;
        lists.iter().filter_map(|list| system::change_time(list)).max()
    }

    fn search_with(
        find: fn(&Path, &BTreeSet<String>, &Stop) -> Result<Vec<ListedPackage>>,
        directory: &Path,
        names: &BTreeSet<String>,
        cache_file: Option<&Path>,
        stop: &Stop,
    ) -> Option<Vec<ListedPackage>> {
        let stored: Option<Self> =
            cache_file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        let cached = stored.filter(|stored| stored.names == *names).unwrap_or_default();

        let mut current = Self { names: names.clone(), found: BTreeMap::new() };
        for list in foreign_lists(directory).ok()? {
            let Ok(fingerprint) = fingerprint(&list) else { continue };
            let result = match cached.found.get(&fingerprint) {
                Some(packages) => Ok(packages.clone()),
                None => find(&list, names, stop),
            };
            match result {
                Ok(packages) => {
                    current.found.insert(fingerprint, packages);
                }
                Err(error) => tracing::debug!("cannot read {}: {error:#}", list.display()),
            }
        }

        if current != cached
            && let Some(file) = cache_file
            && let Ok(json) = serde_json::to_vec(&current)
        {
            let _ = fs::create_dir(directory_of(file), 0o700);
            let _ = fs::write_atomic(file, &json, 0o600);
        }
        if current.found.is_empty() {
            return None;
        }
        Some(current.found.into_values().flatten().collect())
    }
}

/// Searches one list for the names, and then for the sources of the libraries among the results.
fn related(list: &Path, names: &BTreeSet<String>, stop: &Stop) -> Result<Vec<ListedPackage>> {
    let any = any_of(names);
    let mut found = grep(list, &format!("^Package: {any}$|^Provides: (.*, )?{any}([ ,]|$)"), stop)?;
    found.retain(|package| package.has_or_provides(names));

    let is_library = |package: &&ListedPackage| {
        [&package.name].into_iter().chain(&package.provides).any(|name| name.starts_with("lib"))
    };
    let sources: BTreeSet<String> =
        found.iter().filter(is_library).map(|package| package.source.clone()).collect();
    if !sources.is_empty() {
        let mut siblings =
            grep(list, &format!("^(Package|Source): {}( |$)", any_of(&sources)), stop)?;
        siblings
            .retain(|package| sources.contains(&package.source) && !package.has_or_provides(names));
        found.append(&mut siblings);
    }
    Ok(found)
}

/// Searches one list for the packages that depend on one of the names. Their other dependencies are
/// left out.
fn dependants(list: &Path, names: &BTreeSet<String>, stop: &Stop) -> Result<Vec<ListedPackage>> {
    let mut found = grep(list, &format!("^(Pre-)?Depends:.* {}([ ,:]|$)", any_of(names)), stop)?;
    for package in &mut found {
        package.depends.retain(|entry| {
            entry.split('|').any(|text| names.contains(Relation::lenient(text).name()))
        });
    }
    found.retain(|package| !package.depends.is_empty());
    Ok(found)
}

/// Returns a pattern that matches any of the names. Of the characters in a package name, only `+`
/// and `.` are special in a pattern.
fn any_of(names: &BTreeSet<String>) -> String {
    let mut escaped = names.iter().map(|name| name.replace('+', "[+]").replace('.', "[.]"));
    format!("({})", escaped.join("|"))
}

/// Searches with grep, because `apt-cache` would first index every package, which costs a second on
/// a system that keeps no cache.
const SEARCH: &str = r#"test -r "$1" || exit
/usr/lib/apt/apt-helper cat-file "$1" | grep -a -E -B 20 -A 40 -e "$WANTED"; test $? -le 1"#;

/// Returns the packages around the lines that match the pattern.
fn grep(list: &Path, pattern: &str, stop: &Stop) -> Result<Vec<ListedPackage>> {
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", process::SYSTEM_PATH).env("WANTED", pattern);
    command.args(["-c", SEARCH, "sh"]).arg(list);
    let text = Supervised::new(command, stop).timeout(Duration::from_secs(60)).text()?;
    Ok(text.replace("\n--\n", "\n\n").split("\n\n").filter_map(parse_entry).collect())
}

/// Parses a paragraph of a list, which grep may have cut off at either end.
fn parse_entry(paragraph: &str) -> Option<ListedPackage> {
    let fields: BTreeMap<_, _> =
        paragraph.lines().filter_map(|line| line.split_once(": ")).collect();
    let field = |name| fields.get(name).map(|value: &&str| value.trim());
    let name_in = |entry| Relation::lenient(entry).name().to_owned();
    Some(ListedPackage {
        name: field("Package")?.to_owned(),
        version: field("Version")?.parse().ok()?,
        architecture: field("Architecture").unwrap_or("all").to_owned(),
        size: field("Size").and_then(|size| size.parse().ok()).unwrap_or_default(),
        source: name_in(field("Source").or(field("Package"))?),
        provides: match field("Provides") {
            Some(list) => list.split(',').map(name_in).collect(),
            None => Vec::new(),
        },
        depends: DEPENDS
            .into_iter()
            .filter_map(field)
            .flat_map(|list| list.split(','))
            .map(|entry| entry.trim().to_owned())
            .collect(),
    })
}

/// Returns a text that changes whenever the list does. apt replaces a list by renaming a new file,
/// which has the server's modification time.
fn fingerprint(list: &Path) -> Result<String> {
    let file = list.metadata()?;
    Ok(format!("{} {} {} {}", name_of(list), file.ino(), file.len(), file.mtime()))
}

/// Returns the package lists of all sources except debwright's own repositories.
fn foreign_lists(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut lists = Vec::new();
    let mut sources = BTreeMap::new();
    for entry in std::fs::read_dir(directory)? {
        let path = std::path::absolute(entry?.path())?;
        let name = name_of(&path);
        let kind = name.rsplit('_').next().and_then(|last| last.split('.').next());
        if let Some(source) = name.strip_suffix("InRelease").or(name.strip_suffix("Release")) {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            sources.insert(source.to_owned(), is_from_debwright(&text));
        } else if kind == Some("Packages") {
            lists.push(path);
        }
    }
    lists.retain(|list| {
        let source = sources.iter().rfind(|(source, _)| name_of(list).starts_with(*source));
        !source.is_some_and(|(_, is_from_debwright)| *is_from_debwright)
    });
    Ok(lists)
}

/// Whether debwright wrote this Release file, with its default origin or another.
fn is_from_debwright(release: &str) -> bool {
    release.lines().any(|line| line == "Origin: debwright" || line.starts_with("Debwright-"))
}
