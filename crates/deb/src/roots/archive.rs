//! The distribution's packages, as this machine can get them for a target.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_sandbox::ManagedRoots;
use debwright_sandbox::root::APT_DIRECTORY;

use super::mirror::Mirror;
use crate::apt::Apt;
use crate::format::Deb;
use crate::{Archive, Fetched, Listed, Lists};

pub struct LocalArchive<'a> {
    /// `/` or a root.
    system: &'a Path,
    /// These two are a named target's.
    roots: Option<&'a ManagedRoots>,
    target: Option<&'static Architecture>,
    /// A directory that keeps what was found and fetched. Losing it costs only time.
    memo: Option<&'a Path>,
    stop: &'a Stop,
}

impl<'a> LocalArchive<'a> {
    pub fn of(
        sandbox: &'a debwright_sandbox::Settings,
        memo: Option<&'a Path>,
        stop: &'a Stop,
    ) -> Self {
        let (roots, target) = (sandbox.environment.managed_roots(), sandbox.target.architecture());
        Self { system: sandbox.environment.build_root(), roots, target, memo, stop }
    }

    /// A root that `root create` made keeps its lists and sources aside.
    fn apt_paths(&self) -> [PathBuf; 3] {
        let aside = self
            .roots
            .map_or_else(|| self.system.join(APT_DIRECTORY), |roots| roots.mirror.clone());
        if aside.is_dir() && self.system != Path::new("/") {
            ["lists", "sources.list", "sources.list.d"].map(|name| aside.join(name))
        } else {
            ["var/lib/apt/lists", "etc/apt/sources.list", "etc/apt/sources.list.d"]
                .map(|path| self.system.join(path))
        }
    }

    /// Returns apt's first complaint. It checks each file against the signed lists.
    fn ask_apt(&self, packages: &[&Listed], directory: &Path) -> Result<String> {
        fs::create_dir(directory, 0o700)?;
        let scratch = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
        // These sources may be the machine's own, so its proxy settings and passwords apply.
        let mut apt = Apt::new(scratch.path(), self.stop)?
            .with_host_settings()
            .download_to(directory)
            .option("Acquire::Retries", 0)
            .option("Acquire::http::Timeout", 20)
            .timeout(Duration::from_mins(5));
        let names = ["Dir::State::Lists", "Dir::Etc::SourceList", "Dir::Etc::SourceParts"];
        for (name, path) in names.iter().zip(self.apt_paths()) {
            apt = apt.option(name, std::path::absolute(path)?.display());
        }
        for package in packages {
            apt = apt.option("APT::Architectures::", &package.architecture);
        }
        let pins: Vec<_> = packages
            .iter()
            .map(|package| format!("{}:{}={}", package.name, package.architecture, package.version))
            .collect();
        let arguments: Vec<_> =
            ["download"].into_iter().chain(pins.iter().map(String::as_str)).collect();
        let result = apt.run("apt-get", &arguments);
        self.stop.check()?;
        Ok(match result {
            Ok(Ok(_)) => "apt-get has not downloaded it".to_owned(),
            Ok(Err(complaint)) => {
                complaint.errors.into_iter().next().unwrap_or_else(|| "apt-get failed".to_owned())
            }
            Err(error) => format!("apt-get: {error}"),
        })
    }
}

impl Archive for LocalArchive<'_> {
    fn listed(&self, names: &BTreeSet<String>) -> Result<Option<Vec<Listed>>> {
        let memo = self.memo.map(|directory| directory.join("lists.json"));
        Ok(Lists::search(&self.apt_paths()[0], names, memo.as_deref(), self.stop))
    }

    fn download(&self, listed: &[Listed]) -> Result<Fetched> {
        let directory = self.memo.context("there is no directory for downloads")?.join("debs");
        let place = |it: &Listed| {
            let version = it.version.to_string().replace(':', "%3a");
            directory.join(format!("{}_{version}_{}.deb", it.name, it.architecture))
        };
        let wanted: BTreeSet<PathBuf> = listed.iter().map(place).collect();
        for entry in std::fs::read_dir(&directory).into_iter().flatten().flatten() {
            // A download that was cut off does not open.
            if !wanted.contains(&entry.path()) || Deb::open(&entry.path()).is_err() {
                fs::remove_tree(&entry.path())?;
            }
        }
        let missing: Vec<&Listed> = listed.iter().filter(|it| !place(it).exists()).collect();
        let said =
            if missing.is_empty() { String::new() } else { self.ask_apt(&missing, &directory)? };
        let mut fetched = Fetched::default();
        for package in listed {
            match Deb::open(&place(package)) {
                Ok(deb) => fetched.debs.push(deb.path),
                Err(_) => fetched.failures.push((package.name.clone(), said.clone())),
            }
        }
        Ok(fetched)
    }

    fn for_client(&self, needs: &str, has_bare_root: bool) -> Result<Vec<PathBuf>> {
        let (roots, target) = self.roots.zip(self.target).context("the target has no mirror")?;
        let root = roots.base.as_deref().filter(|_| has_bare_root);
        Mirror::at(&roots.mirror, target, self.stop).for_client(root, needs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Distribution;

    /// What is said of `libgpu1` 1.0.1918 on a system whose sources offer these versions.
    fn refusals(sources: &[(&str, &str)]) -> Vec<String> {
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
        let (system, stop) = (system.path(), &Stop::default());
        let archive = &LocalArchive { system, roots: None, target: None, memo: None, stop };
        let distribution = Distribution { system, archive, stop };
        let refusal =
            distribution.refuse_outranked(&["libgpu1".into()], &"1.0.1918-1".parse().unwrap());
        refusal.err().iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_higher_version_in_the_distribution_is_refused_with_advice() {
        let said = refusals(&[("Mirror", "5.2.3+dfsg-1"), ("Other", "2.0-1")]);
        assert_eq!(said.len(), 1);
        for part in ["libgpu1 5.2.3+dfsg-1", "another name", "`epoch = 1`"] {
            assert!(said[0].contains(part), "{said:?}");
        }
        assert!(refusals(&[("Debian", "2:1.0+20200101-1")])[0].contains("`epoch = 3`"));
    }

    #[test]
    fn kept_offers_follow_the_list_and_the_names() {
        let system = tempfile::tempdir().unwrap();
        let (lists, kept) = (system.path().join("var/lib/apt/lists"), system.path().join("kept"));
        std::fs::create_dir_all(&lists).unwrap();
        let offer = |index: &str| {
            let list = lists.join("example.com_main_binary-amd64_Packages");
            debwright_base::fs::write_atomic(&list, index.as_bytes(), 0o644).unwrap();
        };
        let refusals = |name: &str| {
            let (system, memo) = (system.path(), Some(kept.as_path()));
            let stop = &Stop::default();
            let archive = &LocalArchive { system, roots: None, target: None, memo, stop };
            let distribution = Distribution { system, archive, stop };
            usize::from(
                distribution.refuse_outranked(&[name.into()], &"2.0-1".parse().unwrap()).is_err(),
            )
        };
        offer("Package: libgpu1\nVersion: 1.0-1\n");
        assert_eq!(refusals("libgpu1"), 0);
        offer("Package: libgpu1\nVersion: 3.0-1\n");
        assert_eq!([refusals("libgpu2"), refusals("libgpu1"), refusals("libgpu1")], [0, 1, 1]);
        offer("Package: libgpu1\nVersion: 1.5-1\n");
        assert_eq!(refusals("libgpu1"), 0);
        std::fs::write(kept.join("lists.json"), "{").unwrap();
        assert_eq!(refusals("libgpu1"), 0);
    }

    #[test]
    fn lower_versions_and_our_own_releases_are_accepted() {
        let sources = [
            ("Debian", "1.0.999-1"),
            ("debwright", "9.0-1"),
            ("acme\nDebwright-Current:", "6.2.0+3582.0-1"),
        ];
        assert_eq!(refusals(&sources), [""; 0]);
    }
}
