//! Queries a distribution's mirror with the host's apt and a private configuration. apt runs
//! outside the sandbox, and only resolves and downloads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::Architecture;

use super::spec::RootSpec;
use crate::{PackageLists, Unresolved};

use crate::apt::Apt;
use crate::format::Paragraph;

/// The marker file that shows that the lists belong to the current sources.
const UPDATED: &str = "updated";

/// Parts of apt's messages that indicate a permanent failure of a source.
const PERMANENT_FAILURES: [&str; 5] =
    ["NO_PUBKEY", "Missing key", "Malformed", "could not be found.", "Conflicting values"];

/// A distribution's mirror, with a directory of the lists and packages downloaded from it.
pub(crate) struct Mirror<'a> {
    directory: PathBuf,
    target: &'static Architecture,
    stop: &'a Stop,
}

/// The system for which apt resolves dependencies.
#[derive(Clone, Copy)]
struct Client<'a> {
    native: &'a Architecture,
    /// The root whose packages count as installed. With `None`, nothing is installed.
    root: Option<&'a Path>,
}

impl<'a> Mirror<'a> {
    /// Opens a mirror directory that has already been set up.
    pub(crate) fn at(directory: &Path, target: &'static Architecture, stop: &'a Stop) -> Self {
        Self { directory: directory.to_owned(), target, stop }
    }

    /// Writes the sources and the trusted keys into the target's mirror directory.
    pub(super) fn set_up(spec: &RootSpec, stop: &'a Stop) -> Result<Self> {
        let mirror = Self::at(&spec.apt_directory(), spec.architecture, stop);
        let directory = &mirror.directory;
        let _lock = mirror.lock()?;

        // With `file:`, apt would leave packages where they are and not copy them to `archives/`.
        let line = |line: &String| line.replace(" file:", " copy:") + "\n";
        let sources: String = spec.sources.iter().map(line).collect();
        let path = directory.join("sources.list");
        if fs::read_lossy(&path).ok().as_ref() != Some(&sources) {
            fs::remove_tree(&directory.join(UPDATED))?;
            fs::write_atomic(&path, sources.as_bytes(), 0o600)?;
        }
        mirror.trust(spec)?;
        Ok(mirror)
    }

    /// Makes apt trust the distribution's own keys and the keys that the host's apt trusts.
    fn trust(&self, spec: &RootSpec) -> Result<()> {
        let (keyring, package) = spec.vendor.keyring();
        let keyring = PathBuf::from(format!("/usr/share/keyrings/{keyring}.gpg"));
        let needs_keyring =
            |line: &String| line.contains(".ubuntu.com/") && !line.contains("signed-by=");
        if !keyring.exists() && spec.sources.iter().any(needs_keyring) {
            let hint = format!(
                "install the package {package}, which Debian 12 has only in bookworm-backports"
            );
            bail!(Diagnostic::new(format!("{} is missing", keyring.display())).hint(hint));
        }

        let trusted = std::fs::read_dir("/etc/apt/trusted.gpg.d").into_iter().flatten().flatten();
        let keys = self.directory.join("keys");
        fs::remove_tree(&keys)?;
        fs::create_dir(&keys, 0o700)?;
        for file in trusted.map(|entry| entry.path()).chain([keyring]) {
            if let (Some(name), Ok(key)) = (file.file_name(), std::fs::read(&file)) {
                std::fs::write(keys.join(name), key)?;
            }
        }
        Ok(())
    }

    pub(super) fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.directory.join("turn"), self.stop, || {})
    }

    /// Downloads the package lists.
    pub(super) fn update(&self) -> Result<()> {
        let _lock = self.lock()?;
        self.fetch_lists()
    }

    fn fetch_lists(&self) -> Result<()> {
        let builder = Client { native: Architecture::host(), root: None };
        let fingerprint = || PackageLists::fingerprint(&self.directory.join("lists")).ok();
        let before = fingerprint();
        if let Err(reason) = self.apt("apt-get", builder, &["update"])? {
            let text = format!("cannot get the distribution's package lists: {reason}");
            if PERMANENT_FAILURES.iter().any(|marker| reason.contains(marker)) {
                bail!(Diagnostic::new(text).hint(
                    "check the distribution's `sources`, and the keys that they are signed with"
                ));
            }
            bail!(
                Diagnostic::transient(text)
                    .hint("if the mirror is up, check the distribution's `suite` and `sources`")
            );
        }
        // A package that the mirror no longer has will never be requested again.
        if fingerprint() != before {
            let _ = self.apt("apt-get", builder, &["autoclean"])?;
        }
        fs::write_atomic(&self.directory.join(UPDATED), b"", 0o600)
    }

    /// Returns the control data of the newest package of each name, for the target's architecture.
    pub(super) fn describe(&self, names: &[String]) -> Result<Vec<Paragraph>> {
        let client = Client { native: self.target, root: None };
        let mut arguments = vec!["show", "--no-all-versions", "apt"];
        arguments.extend(names.iter().map(String::as_str));
        let _lock = self.lock()?;
        // apt-cache fails only if it knows none of the names, which is why `apt` is among them.
        let output = self.apt("apt-cache", client, &arguments)?.map_err(|_| {
            Unresolved(format!("the distribution's sources have nothing for {}", self.target.name))
        })?;
        Paragraph::parse_all(&output)
    }

    /// Downloads the files that upgrade `root` and add these packages to it. The caller must have
    /// just updated the lists.
    pub(super) fn for_layer(
        &self,
        root: &Path,
        native: &Architecture,
        packages: &[String],
    ) -> Result<Vec<PathBuf>> {
        let mut request = vec!["dist-upgrade"];
        request.extend(packages.iter().map(String::as_str));
        let _lock = self.lock()?;
        self.download(Client { native, root: Some(root) }, &request)
    }

    /// Downloads the files that add these entries of Build-Depends to `root`.
    pub(super) fn for_build_depends(
        &self,
        root: &Path,
        native: &Architecture,
        entries: &[String],
    ) -> Result<Vec<PathBuf>> {
        let host = format!("--host-architecture={}", self.target.name);
        let cross = [&*host, "--build-profiles=cross,nocheck"];
        let options = if native == self.target { &[][..] } else { &cross };
        let entries = entries.join(", ");
        let _lock = self.lock()?;
        let request = [options, &["satisfy", "--", &entries]].concat();
        self.download(Client { native, root: Some(root) }, &request)
    }

    /// Whether the lists have newer versions of the packages in `root`.
    pub(super) fn has_upgrades(&self, root: &Path, native: &Architecture) -> Result<bool> {
        Ok(!self.simulate(Client { native, root: Some(root) }, &["dist-upgrade"])?.is_empty())
    }

    /// Returns the version of each package that an apt-get command installs on an empty system.
    pub(super) fn versions(&self, request: &[&str]) -> Result<BTreeMap<String, String>> {
        let packages = self.simulate(Client { native: self.target, root: None }, request)?;
        Ok(packages.into_iter().map(|package| (package.name, package.version)).collect())
    }

    fn simulate(&self, client: Client, request: &[&str]) -> Result<Vec<Installation>> {
        let arguments = [&["--simulate"], request].concat();
        let plan = self.apt("apt-get", client, &arguments)?.map_err(Unresolved)?;
        Ok(plan.lines().filter_map(Installation::parse).collect())
    }

    /// Downloads one package for the host's architecture, without its dependencies. Returns `None`
    /// if the mirror does not have the package.
    pub(super) fn download_package(&self, package: &str, into: &Path) -> Result<Option<PathBuf>> {
        let client = Client { native: Architecture::host(), root: None };
        let _lock = self.lock()?;
        if self.apt("apt-cache", client, &["show", package])?.is_err() {
            return Ok(None);
        }
        let download =
            self.apt_for(client)?.download_to(into).run("apt-get", &["download", package])?;
        download.map_err(|failure| {
            Diagnostic::transient(format!("cannot download {package}: {}", failure.text()))
        })?;
        Ok(std::fs::read_dir(into)?.flatten().next().map(|entry| entry.path()))
    }

    /// Returns the files that a client with `root` would download for an apt-get command.
    /// The files are kept, so the mirror is contacted only when something is new.
    pub(crate) fn download_for_client(
        &self,
        root: Option<&Path>,
        request: &[&str],
    ) -> Result<Vec<PathBuf>> {
        let client = Client { native: self.target, root };
        let _lock = self.lock()?;
        // Old lists may lack a package, or name a file that the mirror has replaced. So a failure
        // is retried with new lists.
        if self.directory.join(UPDATED).exists()
            && let Ok(files) = self.download(client, request)
        {
            return Ok(files);
        }
        self.fetch_lists()?;
        self.download(client, request)
    }

    /// Downloads the files that an apt-get command would install. The caller must hold the lock.
    fn download(&self, client: Client, request: &[&str]) -> Result<Vec<PathBuf>> {
        let plan = self.simulate(client, request)?;
        let archives = self.directory.join("archives");
        let files: Vec<_> = plan.iter().map(|package| archives.join(package.file_name())).collect();
        if !files.iter().all(|file| file.exists()) {
            self.apt("apt-get", client, &[&["--download-only", "--yes"], request].concat())?
                .map_err(|reason| {
                    Diagnostic::transient(format!(
                        "cannot download from the distribution: {reason}"
                    ))
                })?;
        }
        Ok(files)
    }

    /// Runs an apt program. The inner result is its output, or the text of its failure.
    fn apt(
        &self,
        program: &str,
        client: Client,
        arguments: &[&str],
    ) -> Result<Result<String, String>> {
        Ok(self.apt_for(client)?.run(program, arguments)?.map_err(|failure| failure.text()))
    }

    fn apt_for(&self, Client { native, root }: Client) -> Result<Apt<'a>> {
        let status = root.map_or("/dev/null".into(), |root| root.join("var/lib/dpkg/status"));
        Ok(Apt::new(&self.directory, self.stop)?
            .architectures(native.name, self.target.name)
            .option("Dir::Cache::srcpkgcache", format!("{}.bin", native.name))
            .option("Dir::State::status", status.display())
            .option("Acquire::Retries", 2)
            .option("Acquire::http::Timeout", 30)
            .timeout(Duration::from_hours(4)))
    }
}

/// A package that apt would install.
struct Installation {
    name: String,
    version: String,
    architecture: String,
}

impl Installation {
    /// Parses a line such as `Inst libc6:arm64 [2.35] (2.36-9 Debian:12 [arm64]) []`.
    fn parse(line: &str) -> Option<Self> {
        let (package, candidate) = line.strip_prefix("Inst ")?.split_once(" (")?;
        Some(Self {
            name: package.split([' ', ':']).next()?.to_owned(),
            version: candidate.split(' ').next()?.to_owned(),
            architecture: candidate.split_once("])")?.0.rsplit('[').next()?.to_owned(),
        })
    }

    /// Returns the name that apt gives the downloaded file.
    fn file_name(&self) -> String {
        format!("{}_{}_{}.deb", self.name, self.version.replace(':', "%3a"), self.architecture)
    }
}
