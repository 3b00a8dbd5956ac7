//! What the distribution offers beside our packages: whether apt would prefer it, and its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::lists::{Listed, Lists};
use super::names::soname_package;
use super::read::Deb;
use super::symbols::shlibs_entries;
use crate::base::fs;
use crate::base::process::{self, Supervised};
use crate::base::stop::Stop;
use crate::sandbox::{self, root::APT_FOLDER};
use crate::version::DebVersion;

/// The packages that are only built from the same source as a namesake get this much room together.
const ROOM_FOR_SIBLINGS: u64 = 32 << 20;

pub struct Distribution<'a> {
    /// `/` or a root.
    pub system: &'a Path,
    /// The folder with its package lists and sources, where those are not in the system.
    pub apt: Option<&'a Path>,
    /// A folder that keeps what was found and fetched. Losing it costs only time.
    pub memo: Option<&'a Path>,
    pub stop: &'a Stop,
}

/// The distribution's packages that may have files or libraries of ours.
#[derive(Default)]
pub struct Fetched {
    pub debs: Vec<PathBuf>,
    /// Each package that could not be fetched, and why.
    pub failures: Vec<(String, String)>,
}

impl<'a> Distribution<'a> {
    pub fn of(sandbox: &'a sandbox::Settings, memo: Option<&'a Path>, stop: &'a Stop) -> Self {
        let apt = sandbox.roots.as_ref().map(|roots| roots.apt.as_path());
        Self { system: sandbox.system_folder(), apt, memo, stop }
    }

    /// A root that `root create` made keeps its lists and sources aside.
    fn apt_paths(&self) -> [PathBuf; 3] {
        let aside = self.apt.map_or_else(|| self.system.join(APT_FOLDER), PathBuf::from);
        match aside.is_dir() && self.system != Path::new("/") {
            true => ["lists", "sources.list", "sources.list.d"].map(|name| aside.join(name)),
            false => ["var/lib/apt/lists", "etc/apt/sources.list", "etc/apt/sources.list.d"]
                .map(|path| self.system.join(path)),
        }
    }

    /// `None` where the system has no package lists.
    fn listed(&self, names: &BTreeSet<String>) -> Option<Vec<Listed>> {
        let memo = self.memo.map(|folder| folder.join("lists.json"));
        Lists::search(&self.apt_paths()[0], names, memo.as_deref(), self.stop)
    }

    /// One warning for each of these names that is offered at a higher version.
    pub fn outranked(&self, names: &[String], version: &DebVersion) -> Vec<String> {
        let listed = self.listed(&names.iter().cloned().collect()).unwrap_or_default();
        names.iter().filter_map(|name| outranked(&listed, name, version)).collect()
    }

    /// The same for packages that are made.
    pub fn outranking(&self, ours: &[Deb]) -> Vec<String> {
        let listed = self.listed(&names_for(ours)).unwrap_or_default();
        ours.iter().filter_map(|deb| outranked(&listed, &deb.name, &deb.version)).collect()
    }

    /// The packages with a name that ours could have, and the rest of their source.
    pub(super) fn likely(&self, ours: &[Deb]) -> Vec<Listed> {
        self.listed(&names_for(ours)).unwrap_or_default()
    }

    /// The lists name no files, so the likely packages are downloaded: those with a name that ours
    /// could have, and the rest of their source. `None` where there are no lists.
    pub fn fetch(&self, ours: &[&Deb], installed: &BTreeSet<&str>) -> Result<Option<Fetched>> {
        let names = names_for(ours.iter().copied());
        let Some(mut listed) = self.listed(&names) else { return Ok(None) };
        let fits = |it: &Listed| {
            it.architecture == "all" || ours.iter().any(|deb| deb.architecture == it.architecture)
        };
        listed.retain(|it| fits(it) && !installed.contains(it.name.as_str()));
        listed.sort_by(|a, b| (&a.name, &b.version).cmp(&(&b.name, &a.version)));
        listed.dedup_by(|later, first| later.name == first.name);
        listed.sort_by_key(|it| it.size);
        let mut room = ROOM_FOR_SIBLINGS;
        listed.retain(|it| {
            let is_extra = ["-doc", "-dbg", "-dbgsym"].iter().any(|end| it.name.ends_with(end));
            it.answers_to(&names)
                || (!is_extra && room.checked_sub(it.size).map(|left| room = left).is_some())
        });

        let folder = self.memo.context("there is no folder for downloads")?.join("debs");
        let place = |it: &Listed| {
            let version = it.version.to_string().replace(':', "%3a");
            folder.join(format!("{}_{version}_{}.deb", it.name, it.architecture))
        };
        let wanted: BTreeSet<PathBuf> = listed.iter().map(place).collect();
        for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            // A download that was cut off does not open.
            if !wanted.contains(&entry.path()) || Deb::open(&entry.path()).is_err() {
                fs::remove_tree(&entry.path())?;
            }
        }
        let missing: Vec<&Listed> = listed.iter().filter(|it| !place(it).exists()).collect();
        let said =
            if missing.is_empty() { String::new() } else { self.download(&missing, &folder)? };
        let mut fetched = Fetched::default();
        for package in &listed {
            match Deb::open(&place(package)) {
                Ok(deb) => fetched.debs.push(deb.path),
                Err(_) => fetched.failures.push((package.name.clone(), said.clone())),
            }
        }
        Ok(Some(fetched))
    }

    /// Returns apt's first complaint. It checks each file against the signed lists.
    fn download(&self, packages: &[&Listed], folder: &Path) -> Result<String> {
        let Some(apt) = process::find_in(process::SYSTEM_PATH, "apt-get") else {
            return Ok("apt-get is not installed".to_owned());
        };
        fs::create_dir(folder, 0o700)?;
        let mut command = Command::new(apt);
        command.current_dir(folder).env("LC_ALL", "C").args(["-qq", "download"]);
        let keys = ["Dir::State::Lists", "Dir::Etc::SourceList", "Dir::Etc::SourceParts"];
        for (key, path) in keys.iter().zip(self.apt_paths()) {
            command.arg(format!("-o{key}={}", std::path::absolute(path)?.display()));
        }
        let options = "Dir::State::status=/dev/null Dir::Cache::pkgcache= Dir::Cache::srcpkgcache= \
            Acquire::Retries=0 Acquire::http::Timeout=20 Acquire::Languages=none";
        command.args(options.split_whitespace().map(|option| format!("-o{option}")));
        command
            .args(packages.iter().map(|it| format!("-oAPT::Architectures::={}", it.architecture)));
        command.args(
            packages.iter().map(|it| format!("{}:{}={}", it.name, it.architecture, it.version)),
        );
        let ended = Supervised::new(command, self.stop).timeout(Duration::from_secs(300)).capture();
        self.stop.check()?;
        Ok(match ended {
            Ok(output) => {
                let said = String::from_utf8_lossy(&output.stderr);
                said.lines()
                    .find_map(|line| line.strip_prefix("E: "))
                    .unwrap_or("apt-get failed")
                    .to_owned()
            }
            Err(error) => format!("apt-get {error}"),
        })
    }
}

/// What the distribution may call packages with the libraries or programs of these.
fn names_for<'a>(ours: impl IntoIterator<Item = &'a Deb>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for deb in ours.into_iter().filter(|deb| !deb.name.ends_with("-dbgsym")) {
        let text = |file| String::from_utf8_lossy(deb.control_file(file).unwrap_or_default());
        names.insert(deb.name.clone());
        for (stem, number, _) in shlibs_entries(&text("shlibs")) {
            let name = soname_package(&format!("{stem}.so.{number}"));
            let development = super::names::debian_name(&format!("{stem}-dev"));
            names.extend([format!("{name}t64"), format!("{name}v5"), name, development]);
        }
        let sums = text("md5sums");
        let programs = sums.lines().filter_map(|line| Some(line.split_once("  usr/bin/")?.1));
        names.extend(programs.take(100).map(super::names::debian_name));
    }
    names
}

fn outranked(listed: &[Listed], name: &str, version: &DebVersion) -> Option<String> {
    let offered = listed.iter().filter(|it| it.name == name).map(|it| &it.version);
    let theirs = offered.max().filter(|theirs| *theirs > version)?;
    Some(format!(
        "the distribution has {name} {theirs}, which is higher than our {version}, so apt will prefer it. Give ours another name, or set `epoch = {}` in the `package` table, or pin our repository above 1000 in /etc/apt/preferences.d on each machine",
        theirs.epoch().unwrap_or(0).saturating_add(1)
    ))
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
        let distribution =
            Distribution { system: system.path(), apt: None, memo: None, stop: &Stop::default() };
        distribution.outranked(&["libgpu1".into()], &"1.0.1918-1".parse().unwrap())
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
            let (system, memo) = (system.path(), Some(kept.as_path()));
            let distribution = Distribution { system, apt: None, memo, stop: &Stop::default() };
            distribution.outranked(&[name.into()], &"2.0-1".parse().unwrap()).len()
        };
        offer("Package: libgpu1\nVersion: 1.0-1\n");
        assert_eq!(warnings("libgpu1"), 0);
        offer("Package: libgpu1\nVersion: 3.0-1\n");
        assert_eq!([warnings("libgpu2"), warnings("libgpu1"), warnings("libgpu1")], [0, 1, 1]);
        offer("Package: libgpu1\nVersion: 1.5-1\n");
        assert_eq!(warnings("libgpu1"), 0);
        std::fs::write(kept.join("lists.json"), "{").unwrap();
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
