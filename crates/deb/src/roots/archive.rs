//! Finds and downloads the distribution's packages for a target, using the host's apt.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_model::config::root::PackageSpec;
use debwright_payload::tree::name_of;
use debwright_sandbox::ManagedRoots;
use debwright_sandbox::root::APT_DIRECTORY;

use super::mirror::Mirror;
use crate::apt::Apt;
use crate::dependants::{RemovedDependant, Takeover};
use crate::format::Deb;
use crate::{Archive, Fetched, ListedPackage, PackageLists};

/// An [`Archive`] that uses package lists and mirrors directly.
pub struct LocalArchive<'a> {
    /// The top of the system, which is `/` or a root.
    system: &'a Path,
    /// The managed roots. Only a named target has these and `target`.
    roots: Option<&'a ManagedRoots>,
    target: Option<&'static Architecture>,
    /// A directory that caches search results and downloads. Losing it costs only time.
    cache: Option<&'a Path>,
    stop: &'a Stop,
}

impl<'a> LocalArchive<'a> {
    /// Returns the archive of the target that the sandbox settings describe.
    pub fn of(
        sandbox: &'a debwright_sandbox::Settings,
        cache: Option<&'a Path>,
        stop: &'a Stop,
    ) -> Self {
        Self {
            system: sandbox.environment.build_root(),
            roots: sandbox.environment.managed_roots(),
            target: sandbox.target.architecture(),
            cache,
            stop,
        }
    }

    /// Returns the paths of apt's lists, `sources.list` and `sources.list.d`. A root that `root
    /// create` has made keeps these in a separate directory.
    fn apt_paths(&self) -> [PathBuf; 3] {
        let apt_directory = match self.roots {
            Some(roots) => roots.mirror.clone(),
            None => self.system.join(APT_DIRECTORY),
        };
        if apt_directory.is_dir() && self.system != Path::new("/") {
            ["lists", "sources.list", "sources.list.d"].map(|name| apt_directory.join(name))
        } else {
            ["var/lib/apt/lists", "etc/apt/sources.list", "etc/apt/sources.list.d"]
                .map(|path| self.system.join(path))
        }
    }

    /// Returns an apt that reads the lists, and keeps its own files in `scratch`.
    fn apt(&self, scratch: &Path) -> Result<Apt<'a>> {
        // These sources may be the host's own, so the host's proxy settings and passwords apply.
        let mut apt = Apt::new(scratch, self.stop)?.with_host_settings();
        let names = ["Dir::State::Lists", "Dir::Etc::SourceList", "Dir::Etc::SourceParts"];
        for (name, path) in names.iter().zip(self.apt_paths()) {
            apt = apt.option(name, std::path::absolute(path)?.display());
        }
        Ok(apt)
    }

    fn mirror(&self) -> Result<(Mirror<'a>, &'a ManagedRoots)> {
        let (roots, target) = self.roots.zip(self.target).context("the target has no mirror")?;
        Ok((Mirror::at(&roots.mirror, target, self.stop), roots))
    }

    /// Downloads the packages with apt, which checks each file against the signed lists. Returns
    /// the reason to report for any package that is still missing, which is usually apt's first
    /// error.
    fn download_with_apt(&self, packages: &[&ListedPackage], directory: &Path) -> Result<String> {
        fs::create_dir(directory, 0o700)?;
        let scratch = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
        let mut apt = self
            .apt(scratch.path())?
            .download_to(directory)
            .option("Acquire::Retries", 0)
            .option("Acquire::http::Timeout", 20)
            .timeout(Duration::from_mins(5));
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
            Ok(Ok(_)) => "apt-get did not download it".to_owned(),
            Ok(Err(failure)) => {
                failure.errors.into_iter().next().unwrap_or_else(|| "apt-get failed".to_owned())
            }
            Err(error) => format!("apt-get: {error}"),
        })
    }
}

impl Archive for LocalArchive<'_> {
    fn search(&self, names: &BTreeSet<String>) -> Result<Option<Vec<ListedPackage>>> {
        let cache = self.cache.map(|directory| directory.join("lists.json"));
        Ok(PackageLists::search(&self.apt_paths()[0], names, cache.as_deref(), self.stop))
    }

    fn download(&self, listed: &[ListedPackage]) -> Result<Fetched> {
        let directory = self.cache.context("there is no directory for downloads")?.join("debs");
        let path_of = |package: &ListedPackage| {
            let version = package.version.to_string().replace(':', "%3a");
            directory.join(format!("{}_{version}_{}.deb", package.name, package.architecture))
        };
        let wanted: BTreeSet<PathBuf> = listed.iter().map(path_of).collect();
        for entry in std::fs::read_dir(&directory).into_iter().flatten().flatten() {
            // A download that was cut off does not open.
            if !wanted.contains(&entry.path()) || Deb::open(&entry.path()).is_err() {
                fs::remove_tree(&entry.path())?;
            }
        }

        let missing: Vec<&ListedPackage> =
            listed.iter().filter(|package| !path_of(package).exists()).collect();
        let reason = if missing.is_empty() {
            String::new()
        } else {
            self.download_with_apt(&missing, &directory)?
        };
        let mut fetched = Fetched::default();
        for package in listed {
            match Deb::open(&path_of(package)) {
                Ok(deb) => fetched.files.push(deb.path),
                Err(_) => fetched.failures.push((package.name.clone(), reason.clone())),
            }
        }
        Ok(fetched)
    }

    fn download_for_client(&self, dependencies: &str, has_base_root: bool) -> Result<Vec<PathBuf>> {
        let (mirror, roots) = self.mirror()?;
        let root = if has_base_root { roots.base.as_deref() } else { None };
        mirror.download_for_client(root, &["satisfy", "--", dependencies])
    }

    fn download_kernel_headers(&self, package: &PackageSpec) -> Result<Vec<PathBuf>> {
        let (mirror, roots) = self.mirror()?;
        // The headers' own dependencies may be in the same suite, such as backports.
        let suite = package.as_str().split_once('/');
        let suite = suite.map(|(_, suite)| format!("--target-release={suite}"));
        let request: Vec<_> =
            suite.as_deref().into_iter().chain(["install", package.as_str()]).collect();
        let mut files = mirror.download_for_client(roots.base.as_deref(), &request)?;
        // Some headers depend on their kernel, which is large and takes no part in a build.
        let is_kernel = |name: &str| {
            ["linux-image-", "linux-modules-"].iter().any(|prefix| name.starts_with(prefix))
        };
        files.retain(|file| !is_kernel(name_of(file)));
        Ok(files)
    }

    fn removed_dependants(&self, takeover: &Takeover) -> Result<Vec<RemovedDependant>> {
        let cache = self.cache.map(|directory| directory.join("dependants.json"));
        let [lists, ..] = self.apt_paths();
        let mut dependants =
            PackageLists::dependants(&lists, &takeover.replaced, cache.as_deref(), self.stop)
                .unwrap_or_default();
        let architecture = self.target.unwrap_or(Architecture::host()).name;
        dependants.retain(|package| [architecture, "all"].contains(&&*package.architecture));
        let scratch = tempfile::Builder::new().prefix(fs::TEMP_PREFIX).tempdir()?;
        let apt = self
            .apt(scratch.path())?
            .architectures(architecture, architecture)
            .option("Dir::Cache::srcpkgcache", "lists.bin");
        takeover.removed(dependants, &apt)
    }
}

#[cfg(test)]
mod tests {
    use debwright_base::error::describe;

    use super::*;
    use crate::Distribution;

    /// Returns the errors for `libgpu1` 1.0.1918 on a system with these sources, each given as an
    /// origin and a version.
    fn refusals(sources: &[(&str, &str)]) -> Vec<String> {
        let system = tempfile::tempdir().unwrap();
        let lists = system.path().join("var/lib/apt/lists");
        std::fs::create_dir_all(&lists).unwrap();
        for (number, (origin, version)) in sources.iter().enumerate() {
            let file = |suffix| lists.join(format!("example.com_{number}_dists_stable_{suffix}"));
            std::fs::write(file("InRelease"), format!("Origin: {origin}\n")).unwrap();
            let index = format!(
                "Package: libgpu1\nSource: gpu\nVersion: {version}\n\n\
                 Package: libgpu10\nVersion: 99\n"
            );
            std::fs::write(file("main_binary-amd64_Packages"), index).unwrap();
        }
        let system = system.path();
        let stop = &Stop::default();
        let archive = &LocalArchive { system, roots: None, target: None, cache: None, stop };
        let distribution = Distribution { system, archive, stop };
        let refusal =
            distribution.refuse_outranked(&["libgpu1".into()], &"1.0.1918-1".parse().unwrap());
        refusal.err().iter().map(describe).collect()
    }

    #[test]
    fn a_higher_version_in_the_distribution_is_refused_with_advice() {
        let errors = refusals(&[("Mirror", "5.2.3+dfsg-1"), ("Other", "2.0-1")]);
        assert_eq!(errors.len(), 1);
        for part in ["libgpu1 5.2.3+dfsg-1", "another name", "`epoch = 1`"] {
            assert!(errors[0].contains(part), "{errors:?}");
        }
        assert!(refusals(&[("Debian", "2:1.0+20200101-1")])[0].contains("`epoch = 3`"));
    }

    #[test]
    fn the_cache_follows_changes_of_the_list_and_the_names() {
        let system = tempfile::tempdir().unwrap();
        let lists = system.path().join("var/lib/apt/lists");
        let cache_directory = system.path().join("cache");
        std::fs::create_dir_all(&lists).unwrap();
        let write_list = |index: &str| {
            let list = lists.join("example.com_main_binary-amd64_Packages");
            fs::write_atomic(&list, index.as_bytes(), 0o644).unwrap();
        };
        let refusals = |name: &str| {
            let system = system.path();
            let cache = Some(cache_directory.as_path());
            let stop = &Stop::default();
            let archive = &LocalArchive { system, roots: None, target: None, cache, stop };
            let distribution = Distribution { system, archive, stop };
            usize::from(
                distribution.refuse_outranked(&[name.into()], &"2.0-1".parse().unwrap()).is_err(),
            )
        };
        write_list("Package: libgpu1\nVersion: 1.0-1\n");
        assert_eq!(refusals("libgpu1"), 0);
        write_list("Package: libgpu1\nVersion: 3.0-1\n");
        assert_eq!([refusals("libgpu2"), refusals("libgpu1"), refusals("libgpu1")], [0, 1, 1]);
        write_list("Package: libgpu1\nVersion: 1.5-1\n");
        assert_eq!(refusals("libgpu1"), 0);
        std::fs::write(cache_directory.join("lists.json"), "{").unwrap();
        assert_eq!(refusals("libgpu1"), 0);
    }

    #[test]
    fn lower_versions_and_debwright_releases_are_accepted() {
        let sources = [
            ("Debian", "1.0.999-1"),
            ("debwright", "9.0-1"),
            ("acme\nDebwright-Current:", "6.2.0+3582.0-1"),
        ];
        assert_eq!(refusals(&sources), [""; 0]);
    }
}
