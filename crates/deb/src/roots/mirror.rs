//! A distribution's mirror, asked by this machine's apt with a config of our own. It runs outside
//! the sandbox, and only resolves and downloads.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::lock::Lock;
use debwright_base::stop::Stop;
use debwright_model::Architecture;

use super::spec::RootSpec;
use crate::Unresolved;
use crate::apt::Apt;
use crate::format::Paragraph;

/// The file that says that the lists are those of the present sources.
const UPDATED: &str = "updated";

/// What apt says of a source that no waiting will mend.
const LASTING: [&str; 5] =
    ["NO_PUBKEY", "Missing key", "Malformed", "could not be found.", "Conflicting values"];

pub struct Mirror<'a> {
    directory: PathBuf,
    target: &'static Architecture,
    stop: &'a Stop,
}

/// The system that apt is to think of.
#[derive(Clone, Copy)]
struct Client<'a> {
    native: &'a Architecture,
    /// Without one, nothing is installed.
    root: Option<&'a Path>,
}

impl<'a> Mirror<'a> {
    /// One that has been set up.
    pub fn at(directory: &Path, target: &'static Architecture, stop: &'a Stop) -> Self {
        Self { directory: directory.to_owned(), target, stop }
    }

    pub(super) fn set_up(wanted: &RootSpec, stop: &'a Stop) -> Result<Self> {
        let mirror = Self::at(&wanted.apt_directory(), wanted.architecture, stop);
        let (directory, _lock) = (&mirror.directory, mirror.lock()?);

        // With `file:`, apt leaves packages where they are.
        let line = |line: &String| line.replace(" file:", " copy:") + "\n";
        let sources: String = wanted.sources.iter().map(line).collect();
        let path = directory.join("sources.list");
        if fs::read_lossy(&path).ok().as_ref() != Some(&sources) {
            fs::remove_tree(&directory.join(UPDATED))?;
            fs::write_atomic(&path, sources.as_bytes(), 0o600)?;
        }
        mirror.trust(wanted)?;
        Ok(mirror)
    }

    /// The distribution's own keys, and those that this machine's apt trusts.
    fn trust(&self, wanted: &RootSpec) -> Result<()> {
        let (keyring, package) = wanted.vendor.keyring();
        let keyring = PathBuf::from(format!("/usr/share/keyrings/{keyring}.gpg"));
        if !keyring.exists()
            && wanted
                .sources
                .iter()
                .any(|line| line.contains(".ubuntu.com/") && !line.contains("signed-by="))
        {
            bail!(
                "{} is missing; install the package {package}, which Debian 12 has only in bookworm-backports",
                keyring.display()
            );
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

    fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.directory.join("turn"), self.stop, || {})
    }

    pub(super) fn update(&self) -> Result<()> {
        let _lock = self.lock()?;
        self.fetch_lists()
    }

    fn fetch_lists(&self) -> Result<()> {
        let builder = Client { native: Architecture::host(), root: None };
        if let Err(said) = self.apt("apt-get", builder, &["update"])? {
            let text = format!("cannot get the distribution's package lists: {said}");
            if LASTING.iter().any(|sign| said.contains(sign)) {
                bail!("{text}\nCheck its `sources`, and the keys that they are signed with.");
            }
            bail!(Diagnostic::transient(format!(
                "{text}\nIf its mirror is up, check its `suite` and `sources`."
            )));
        }
        // What the mirror no longer has will never be asked for again.
        let _ = self.apt("apt-get", builder, &["autoclean"])?;
        fs::write_atomic(&self.directory.join(UPDATED), b"", 0o600)
    }

    /// The control data of the newest package of each name, as the target has it.
    pub(super) fn describe(&self, names: &[String]) -> Result<Vec<Paragraph>> {
        let client = Client { native: self.target, root: None };
        let mut arguments = vec!["show", "--no-all-versions", "apt"];
        arguments.extend(names.iter().map(String::as_str));
        let _lock = self.lock()?;
        // apt-cache fails only if it knows none of them, hence `apt`.
        let said = self.apt("apt-cache", client, &arguments)?.map_err(|_| {
            Unresolved(format!("the distribution's sources have nothing for {}", self.target.name))
        })?;
        Paragraph::parse_all(&said)
    }

    /// The files that bring `root` up to date and add these packages to it.
    pub(super) fn for_layer(
        &self,
        root: &Path,
        native: &Architecture,
        packages: &[String],
    ) -> Result<Vec<PathBuf>> {
        let mut request = vec!["dist-upgrade"];
        request.extend(packages.iter().map(String::as_str));
        self.download(Client { native, root: Some(root) }, &request, true)
    }

    /// The file of one of this machine's kind of packages, without what it depends on.
    pub(super) fn one(&self, package: &str, into: &Path) -> Result<Option<PathBuf>> {
        let (client, _lock) = (Client { native: Architecture::host(), root: None }, self.lock()?);
        if self.apt("apt-cache", client, &["show", package])?.is_err() {
            return Ok(None);
        }
        let download =
            self.for_system(client)?.download_to(into).run("apt-get", &["download", package])?;
        download.map_err(|complaint| {
            Diagnostic::transient(format!("cannot download {package}: {}", complaint.text()))
        })?;
        Ok(std::fs::read_dir(into)?.flatten().next().map(|entry| entry.path()))
    }

    /// The files that a client with `root` would download to meet these dependencies. They are
    /// kept, so the mirror is asked only when something is new.
    pub fn for_client(&self, root: Option<&Path>, needs: &str) -> Result<Vec<PathBuf>> {
        self.download(Client { native: self.target, root }, &["satisfy", "--", needs], false)
    }

    fn download(
        &self,
        client: Client,
        request: &[&str],
        are_lists_new: bool,
    ) -> Result<Vec<PathBuf>> {
        let _lock = self.lock()?;
        if are_lists_new || self.directory.join(UPDATED).exists() {
            let found = self.try_download(client, request);
            // Old lists may lack a package, or name a file that the mirror has replaced.
            if found.is_ok() || are_lists_new {
                return found;
            }
        }
        self.fetch_lists()?;
        self.try_download(client, request)
    }

    fn try_download(&self, client: Client, request: &[&str]) -> Result<Vec<PathBuf>> {
        let plan = self.apt("apt-get", client, &[&["--simulate"], request].concat())?;
        let names = Vec::from_iter(plan.map_err(Unresolved)?.lines().filter_map(file_name));
        let files = Vec::from_iter(names.iter().map(|it| self.directory.join("archives").join(it)));
        if !files.iter().all(|file| file.exists()) {
            self.apt("apt-get", client, &[&["--download-only", "--yes"], request].concat())?
                .map_err(|said| {
                    Diagnostic::transient(format!("cannot download from the distribution: {said}"))
                })?;
        }
        Ok(files)
    }

    fn apt(
        &self,
        program: &str,
        client: Client,
        arguments: &[&str],
    ) -> Result<Result<String, String>> {
        Ok(self.for_system(client)?.run(program, arguments)?.map_err(|complaint| complaint.text()))
    }

    fn for_system(&self, Client { native, root }: Client) -> Result<Apt<'a>> {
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

/// Of the download for a line such as `Inst libc6:arm64 [2.35] (2.36-9 Debian:12 [arm64]) []`.
fn file_name(line: &str) -> Option<String> {
    let (package, candidate) = line.strip_prefix("Inst ")?.split_once(" (")?;
    let name = package.split([' ', ':']).next()?;
    let version = candidate.split(' ').next()?.replace(':', "%3a");
    let architecture = candidate.split_once("])")?.0.rsplit('[').next()?;
    Some(format!("{name}_{version}_{architecture}.deb"))
}
