//! Whether apt would prefer the distribution's package to ours of the same name.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::base::process::{self, Supervised};
use crate::base::stop::Stop;
use crate::payload::tree::name_of;
use crate::version::DebVersion;

const FORMAT: u32 = 1;

/// One warning for each name that the system's apt sources offer at a higher version.
pub fn outranked(
    names: &[String],
    version: &DebVersion,
    system: &Path,
    stop: &Stop,
) -> Vec<String> {
    Offers::default().outranked(names, version, system, stop)
}

/// What apt's lists said of some names. Searching the main list would be the longest part of a
/// release, and a stable distribution changes it a few times a year.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Offers {
    format: u32,
    names: Vec<String>,
    /// The highest version of each name, by the list's [`identity`].
    lists: BTreeMap<String, BTreeMap<String, DebVersion>>,
}

impl Offers {
    /// Lends `work` the offers that `file` keeps. Losing the file costs only time.
    pub fn kept_in<T>(file: &Path, work: impl FnOnce(&mut Self) -> T) -> T {
        let stored = std::fs::read(file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let before = stored.filter(|offers: &Self| offers.format == FORMAT).unwrap_or_default();
        let mut offers = before.clone();
        let result = work(&mut offers);
        if offers != before
            && let Ok(json) = serde_json::to_vec(&offers)
        {
            let _ = crate::base::fs::write_atomic(file, &json, 0o600);
        }
        result
    }

    /// As [`outranked`], but searches only the lists that have changed.
    pub fn outranked(
        &mut self,
        names: &[String],
        version: &DebVersion,
        system: &Path,
        stop: &Stop,
    ) -> Vec<String> {
        let lists = system.join("var/lib/apt/lists");
        if names.is_empty() || !lists.is_dir() {
            return Vec::new();
        }
        if let Err(error) = self.refresh(names, &lists, stop) {
            tracing::debug!("cannot read apt's package lists: {error:#}");
        }
        let warn = |name: &String| {
            let offered = self.lists.values().filter_map(|list| list.get(name));
            let theirs = offered.max().filter(|theirs| *theirs > version)?;
            Some(format!(
                "the distribution has {name} {theirs}, which is higher than our {version}, so apt will prefer it. Give ours another name, or set `epoch = {}` in the `package` table, or pin our repository above 1000 in /etc/apt/preferences.d on each machine",
                theirs.epoch().unwrap_or(0).saturating_add(1)
            ))
        };
        names.iter().filter_map(warn).collect()
    }

    fn refresh(&mut self, names: &[String], folder: &Path, stop: &Stop) -> Result<()> {
        let fresh = Self { format: FORMAT, names: names.to_vec(), lists: BTreeMap::new() };
        let mut old = std::mem::replace(self, fresh);
        for list in foreign_lists(folder)? {
            let identity = identity(&list)?;
            let known = old.lists.remove(&identity).filter(|_| old.names == names);
            match known.map_or_else(|| search(&list, names, stop), Ok) {
                Ok(offers) => drop(self.lists.insert(identity, offers)),
                Err(error) => tracing::debug!("cannot read {}: {error:#}", list.display()),
            }
        }
        Ok(())
    }
}

/// apt replaces a list by renaming a new file, which it dates as the server does.
fn identity(list: &Path) -> Result<String> {
    let file = list.metadata()?;
    Ok(format!("{} {} {} {}", name_of(list), file.ino(), file.len(), file.mtime()))
}

/// The package lists of all sources but our own repositories.
fn foreign_lists(folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut lists, mut sources) = (Vec::new(), BTreeMap::new());
    for entry in std::fs::read_dir(folder)? {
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

/// `apt-cache` would first index every package, which takes a second where it keeps no cache.
const SEARCH: &str = r#"test -r "$1" || exit
/usr/lib/apt/apt-helper cat-file "$1" | grep -a -x -F -A 30 -e "$WANTED"; test $? -le 1"#;

/// The highest version of each name in one list.
fn search(list: &Path, names: &[String], stop: &Stop) -> Result<BTreeMap<String, DebVersion>> {
    let wanted: Vec<String> = names.iter().map(|name| format!("Package: {name}")).collect();
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", process::SYSTEM_PATH).env("WANTED", wanted.join("\n"));
    command.args(["-c", SEARCH, "sh"]).arg(list);
    let text = Supervised::new(command, stop).timeout(Duration::from_secs(60)).text()?;

    let (mut highest, mut package) = (BTreeMap::new(), None);
    for (field, value) in text.lines().filter_map(|line| line.split_once(": ")) {
        match field {
            "Package" => package = names.iter().find(|name| *name == value),
            "Version" => {
                if let (Some(name), Ok(version)) = (package.take(), value.trim().parse())
                    && highest.get(name).is_none_or(|known| version > *known)
                {
                    highest.insert(name.clone(), version);
                }
            }
            _ => {}
        }
    }
    Ok(highest)
}

/// Whether a Release file is one that debwright wrote, under its usual origin or another.
fn is_ours(release: &str) -> bool {
    release.lines().any(|line| line == "Origin: debwright" || line.starts_with("Debwright-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is said of `libgpu1` 1.0.1918 on a system whose sources offer these versions.
    fn warnings(sources: &[(&str, &str)]) -> Vec<String> {
        let system = tempfile::tempdir().unwrap();
        let lists = system.path().join("var/lib/apt/lists");
        std::fs::create_dir_all(&lists).unwrap();
        for (number, (origin, version)) in sources.iter().enumerate() {
            let file = |end| lists.join(format!("example.com_{number}_dists_stable_{end}"));
            std::fs::write(file("InRelease"), format!("Origin: {origin}\n")).unwrap();
            let index = format!(
                "Package: libgpu1\nSource: gpu\nVersion: {version}\n\nPackage: libgpu10\nVersion: 99\n"
            );
            std::fs::write(file("main_binary-amd64_Packages"), index).unwrap();
        }
        outranked(
            &["libgpu1".into()],
            &"1.0.1918-1".parse().unwrap(),
            system.path(),
            &Stop::default(),
        )
    }

    #[test]
    fn a_higher_version_in_the_distribution_draws_advice() {
        let said = warnings(&[("Mirror", "5.2.3+dfsg-1"), ("Other", "2.0-1")]);
        assert_eq!(said.len(), 1);
        for part in ["libgpu1 5.2.3+dfsg-1", "another name", "`epoch = 1`", "pin"] {
            assert!(said[0].contains(part), "{said:?}");
        }
        assert!(warnings(&[("Debian", "2:1.0+20200101-1")])[0].contains("`epoch = 3`"));
    }

    #[test]
    fn kept_offers_follow_the_list_and_the_names() {
        let system = tempfile::tempdir().unwrap();
        let (lists, kept) = (system.path().join("var/lib/apt/lists"), system.path().join("kept"));
        std::fs::create_dir_all(&lists).unwrap();
        let offer = |index: &str| {
            let list = lists.join("example.com_main_binary-amd64_Packages");
            crate::base::fs::write_atomic(&list, index.as_bytes(), 0o644).unwrap();
        };
        let warnings = |name: &str| {
            Offers::kept_in(&kept, |offers| {
                let version = "2.0-1".parse().unwrap();
                offers.outranked(&[name.into()], &version, system.path(), &Stop::default()).len()
            })
        };
        offer("Package: libgpu1\nVersion: 1.0-1\n");
        assert_eq!(warnings("libgpu1"), 0);
        offer("Package: libgpu1\nVersion: 3.0-1\n");
        assert_eq!([warnings("libgpu2"), warnings("libgpu1"), warnings("libgpu1")], [0, 1, 1]);
        offer("Package: libgpu1\nVersion: 1.5-1\n");
        assert_eq!(warnings("libgpu1"), 0);
        std::fs::write(&kept, "{").unwrap();
        assert_eq!(warnings("libgpu1"), 0);
    }

    #[test]
    fn lower_versions_and_our_own_releases_draw_none() {
        let sources = [
            ("Debian", "1.0.999-1"),
            ("debwright", "9.0-1"),
            ("acme\nDebwright-Current:", "6.2.0+3582.0-1"),
        ];
        assert_eq!(warnings(&sources), [""; 0]);
    }
}
