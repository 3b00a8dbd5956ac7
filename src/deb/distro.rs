//! Whether apt would prefer the distribution's package to ours of the same name.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::tree::name_of;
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
    let lists = system.join("var/lib/apt/lists");
    if names.is_empty() || !lists.is_dir() {
        return Vec::new();
    }
    let offers = offers(names, &lists, stop).unwrap_or_else(|error| {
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

/// `apt-cache` would first index every package, which takes a second where it keeps no cache.
const SEARCH: &str = r#"for list; do
    /usr/lib/apt/apt-helper cat-file "$list" | grep -a -x -F -A 30 -e "$WANTED"
done; true"#;

/// The highest version of each name that is not one of our releases.
fn offers(names: &[String], lists: &Path, stop: &Stop) -> Result<BTreeMap<String, DebVersion>> {
    let (mut indexes, mut sources) = (Vec::new(), BTreeMap::new());
    for entry in std::fs::read_dir(lists)? {
        let path = std::path::absolute(entry?.path())?;
        let name = name_of(&path);
        if let Some(source) = name.strip_suffix("InRelease").or(name.strip_suffix("Release")) {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            sources.insert(source.to_owned(), is_ours(&text));
        } else if name.rsplit('_').next().and_then(|last| last.split('.').next())
            == Some("Packages")
        {
            indexes.push(path);
        }
    }
    indexes.retain(|index| {
        let source = sources.iter().rfind(|(source, _)| name_of(index).starts_with(*source));
        !source.is_some_and(|(_, is_ours)| *is_ours)
    });
    let wanted: Vec<String> = names.iter().map(|name| format!("Package: {name}")).collect();
    let mut command = Command::new("/bin/sh");
    command.env_clear().env("PATH", process::SYSTEM_PATH).env("WANTED", wanted.join("\n"));
    command.args(["-c", SEARCH, "sh"]).args(indexes);
    let text = Job::new(command, stop).timeout(Duration::from_secs(60)).text()?;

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
    fn lower_versions_and_our_own_releases_draw_none() {
        let sources = [
            ("Debian", "1.0.999-1"),
            ("debwright", "9.0-1"),
            ("acme\nDebwright-Current:", "6.2.0+3582.0-1"),
        ];
        assert_eq!(warnings(&sources), [""; 0]);
    }
}
