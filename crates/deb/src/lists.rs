//! Searching apt's package lists. That would be the longest part of a release, and a stable
//! distribution changes its main list a few times a year, so the answers are kept.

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
use serde::{Deserialize, Serialize};

pub const ON_THIS_MACHINE: &str = "/var/lib/apt/lists";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub version: Version,
    pub architecture: String,
    pub size: u64,
    pub source: String,
    pub provides: Vec<String>,
}

impl Listed {
    pub fn answers_to(&self, names: &BTreeSet<String>) -> bool {
        names.contains(&self.name) || self.provides.iter().any(|name| names.contains(name))
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Lists {
    names: BTreeSet<String>,
    /// By the list's [`identity`].
    found: BTreeMap<String, Vec<Listed>>,
}

impl Lists {
    /// The packages that have or provide one of the names, and all of a library's source. `None` if
    /// `directory` has no list that can be read.
    pub fn search(
        directory: &Path,
        names: &BTreeSet<String>,
        memo: Option<&Path>,
        stop: &Stop,
    ) -> Option<Vec<Listed>> {
        let stored = memo.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok());
        let before = stored.filter(|it: &Self| it.names == *names).unwrap_or_default();
        let mut now = Self { names: names.clone(), found: BTreeMap::new() };
        for list in foreign_lists(directory).ok()? {
            let Ok(identity) = identity(&list) else { continue };
            match before
                .found
                .get(&identity)
                .cloned()
                .map_or_else(|| related(&list, names, stop), Ok)
            {
                Ok(found) => drop(now.found.insert(identity, found)),
                Err(error) => tracing::debug!("cannot read {}: {error:#}", list.display()),
            }
        }
        if now != before
            && let (Some(file), Ok(json)) = (memo, serde_json::to_vec(&now))
        {
            let _ = fs::create_dir(directory_of(file), 0o700);
            let _ = fs::write_atomic(file, &json, 0o600);
        }
        (!now.found.is_empty()).then(|| now.found.into_values().flatten().collect())
    }
}

fn related(list: &Path, names: &BTreeSet<String>, stop: &Stop) -> Result<Vec<Listed>> {
    let any = any_of(names);
    let mut found = grep(list, &format!("^Package: {any}$|^Provides: (.*, )?{any}([ ,]|$)"), stop)?;
    found.retain(|it| it.answers_to(names));
    let is_library = |it: &&Listed| {
        [&it.name].into_iter().chain(&it.provides).any(|name| name.starts_with("lib"))
    };
    let sources: BTreeSet<String> =
        found.iter().filter(is_library).map(|it| it.source.clone()).collect();
    if !sources.is_empty() {
        let mut siblings =
            grep(list, &format!("^(Package|Source): {}( |$)", any_of(&sources)), stop)?;
        siblings.retain(|it| sources.contains(&it.source) && !it.answers_to(names));
        found.append(&mut siblings);
    }
    Ok(found)
}

/// Of the signs in a package's name, only these two mean something in a pattern.
fn any_of(names: &BTreeSet<String>) -> String {
    let names =
        Vec::from_iter(names.iter().map(|name| name.replace('+', "[+]").replace('.', "[.]")));
    format!("({})", names.join("|"))
}

/// `apt-cache` would first index every package, which takes a second where it keeps no cache.
const SEARCH: &str = r#"test -r "$1" || exit
/usr/lib/apt/apt-helper cat-file "$1" | grep -a -E -B 20 -A 40 -e "$WANTED"; test $? -le 1"#;

/// The packages around the lines that match.
fn grep(list: &Path, pattern: &str, stop: &Stop) -> Result<Vec<Listed>> {
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", process::SYSTEM_PATH).env("WANTED", pattern);
    command.args(["-c", SEARCH, "sh"]).arg(list);
    let text = Supervised::new(command, stop).timeout(Duration::from_secs(60)).text()?;
    let read = |paragraph: &str| {
        let fields: BTreeMap<_, _> =
            paragraph.lines().filter_map(|it| it.split_once(": ")).collect();
        let field = |name| fields.get(name).map(|value: &&str| value.trim());
        let name = |entry| Relation::lenient(entry).name().to_owned();
        Some(Listed {
            name: field("Package")?.to_owned(),
            version: field("Version")?.parse().ok()?,
            architecture: field("Architecture").unwrap_or("all").to_owned(),
            size: field("Size").and_then(|size| size.parse().ok()).unwrap_or_default(),
            source: name(field("Source").or(field("Package"))?),
            provides: field("Provides").iter().flat_map(|list| list.split(',')).map(name).collect(),
        })
    };
    Ok(text.replace("\n--\n", "\n\n").split("\n\n").filter_map(read).collect())
}

/// apt replaces a list by renaming a new file, which it dates as the server does.
fn identity(list: &Path) -> Result<String> {
    let file = list.metadata()?;
    Ok(format!("{} {} {} {}", name_of(list), file.ino(), file.len(), file.mtime()))
}

/// The package lists of all sources but our own repositories.
fn foreign_lists(directory: &Path) -> Result<Vec<PathBuf>> {
    let (mut lists, mut sources) = (Vec::new(), BTreeMap::new());
    for entry in std::fs::read_dir(directory)? {
        let path = std::path::absolute(entry?.path())?;
        let name = name_of(&path);
        if let Some(source) = name.strip_suffix("InRelease").or(name.strip_suffix("Release")) {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            sources.insert(source.to_owned(), is_ours(&text));
        } else if name.rsplit('_').next().and_then(|last| last.split('.').next())
            == Some("Packages")
        {
            lists.push(path);
        }
    }
    lists.retain(|list| {
        let source = sources.iter().rfind(|(source, _)| name_of(list).starts_with(*source));
        !source.is_some_and(|(_, is_ours)| *is_ours)
    });
    Ok(lists)
}

/// Whether a Release file is one that debwright wrote, under its usual origin or another.
fn is_ours(release: &str) -> bool {
    release.lines().any(|line| line == "Origin: debwright" || line.starts_with("Debwright-"))
}
