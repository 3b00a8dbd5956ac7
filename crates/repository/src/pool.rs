//! The pool: one file for each package name, version and architecture, whose bytes never change.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::fs;
use debwright_base::stop::Stop;
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, ArtifactKind};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::settings::Settings;

pub const DIRECTORY: &str = "pool";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: Version,
    pub architecture: String,
    /// From the repository's top.
    pub file: String,
    pub sha256: String,
    pub size: u64,
    /// Whether it stands for a package of a series. That is known only while it comes in.
    #[serde(skip)]
    pub is_plain: bool,
}

impl Package {
    pub fn artifact(&self, settings: &Settings) -> Artifact {
        Artifact {
            version: Some(self.version.clone()),
            distribution: settings.distribution.clone(),
            name: self.name.clone(),
            kind: ArtifactKind::of_package(&self.name),
            architecture: self.architecture.clone(),
            path: settings.dir.join(&self.file),
            sha256: self.sha256.clone(),
            size: self.size,
        }
    }

    /// Whether apt picks between the two by version alone.
    pub fn rivals(&self, other: &Self) -> bool {
        let architectures = [&self.architecture, &other.architecture];
        self.name == other.name
            && (architectures[0] == architectures[1] || architectures.iter().any(|a| *a == "all"))
    }
}

/// The repository will never take this package, however often it is asked.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Where the packages of a name lie, from the repository's top.
pub fn directory_for(name: &str) -> String {
    let initial = name.get(..4).filter(|start| start.starts_with("lib")).or(name.get(..1));
    format!("{DIRECTORY}/main/{}/{name}", initial.unwrap_or_default())
}

/// Describes a package as it will lie in the pool.
pub fn describe(deb: &Deb, sha256: String, size: u64) -> Package {
    let Deb { name, version, architecture, .. } = deb;
    // File names have no epoch, but 1:1.0 is another version than 1.0.
    let epoch = version.epoch().filter(|epoch| *epoch > 0);
    let epoch = epoch.map(|epoch| format!("epoch-{epoch}/")).unwrap_or_default();
    let end = if deb.control.get("Package-Type") == Some("ddeb") { "ddeb" } else { "deb" };
    let file = format!("{name}_{}_{architecture}.{end}", version.without_epoch());
    Package {
        is_plain: deb.is_plain(),
        name: name.clone(),
        version: version.clone(),
        architecture: architecture.clone(),
        file: format!("{}/{epoch}{file}", directory_for(name)),
        sha256,
        size,
    }
}

/// Whether a path from the repository's top can be one of our pool files.
pub fn contains(file: &str) -> bool {
    let mut parts = file.split('/');
    parts.next() == Some(DIRECTORY)
        && (file.ends_with(".deb") || file.ends_with(".ddeb"))
        && parts.all(|part| part != "..")
}

pub fn conflict(package: &Package) -> Refused {
    Refused(format!(
        "{} {} ({}) is already published with different bytes, and a published file never \
         changes; give the new package a higher version, an epoch or another name",
        package.name, package.version, package.architecture
    ))
}

/// Whether the package has yet to be copied. Fails if its name has other bytes. `known` is the hash
/// that any channel has on record for that name.
pub fn needs(root: &Path, package: &Package, known: Option<&str>) -> Result<bool> {
    ensure!(known.is_none_or(|sha256| sha256 == package.sha256), conflict(package));
    let found = matches(root, package)?;
    ensure!(
        found != Some(false) || known.is_some(),
        Refused(format!(
            "{} is in the pool with different bytes, though no channel lists it; `debwright repo \
             prune` removes such leftovers",
            package.file
        ))
    );
    // A known file that is lost or damaged gets its bytes back.
    Ok(found != Some(true))
}

/// Whether the file is there in full length. Reads none of it.
pub fn holds(root: &Path, package: &Package) -> bool {
    root.join(&package.file).metadata().is_ok_and(|file| file.len() == package.size)
}

/// `None` if the pool has no such file, else whether that has the package's bytes.
pub fn matches(root: &Path, package: &Package) -> Result<Option<bool>> {
    let path = root.join(&package.file);
    path.exists().then(|| Ok(fs::sha256(&path)? == package.sha256)).transpose()
}

pub fn directory(root: &Path, package: &Package) -> PathBuf {
    root.join(Path::new(&package.file).parent().unwrap_or(Path::new(DIRECTORY)))
}

/// Copies a package into its [`directory`], durably, unless its bytes are not the expected ones.
pub fn place(root: &Path, package: &Package, from: &Path, stop: &Stop) -> Result<()> {
    let to = root.join(&package.file);
    let failed = || format!("cannot copy {} to {}", from.display(), to.display());
    let (mut source, mut temp) = (File::open(from).with_context(failed)?, fs::temp_beside(&to)?);
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 18]);
    while let count @ 1.. = source.read(&mut buffer).with_context(failed)? {
        stop.check()?;
        hasher.update(&buffer[..count]);
        temp.write_all(&buffer[..count]).with_context(failed)?;
    }
    ensure!(
        hex::encode(hasher.finalize()) == package.sha256,
        "{} has changed since it was checked, so it was not published",
        from.display()
    );
    debwright_base::fault::point("apt-package-copied");
    fs::persist(temp, &to, 0o644)
}

/// Deletes a pool file and the directories that this empties. Returns its size, if it was there.
pub fn remove(root: &Path, file: &str) -> Result<Option<u64>> {
    let path = root.join(file);
    let size = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        found => found.and_then(|found| std::fs::remove_file(&path).map(|()| found.len())),
    };
    let size = size.with_context(|| format!("cannot remove {}", path.display()))?;
    for directory in Path::new(file).ancestors().skip(1) {
        if directory == Path::new(DIRECTORY) || std::fs::remove_dir(root.join(directory)).is_err() {
            break;
        }
    }
    Ok(Some(size))
}

/// Every package and unfinished copy in the pool, as paths from the repository's top.
pub fn files(root: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root.join(DIRECTORY)) {
        let entry = entry.with_context(|| format!("cannot read the pool in {}", root.display()))?;
        let unfinished = entry.file_name().to_string_lossy().starts_with(fs::TEMP_PREFIX);
        let file =
            entry.path().strip_prefix(root)?.to_str().filter(|file| unfinished || contains(file));
        files.extend(file.filter(|_| entry.file_type().is_file()).map(str::to_owned));
    }
    Ok(files)
}

/// Deletes what a killed writer left in a directory. Only for the holder of the repository's lock.
pub fn remove_unfinished(directory: &Path) -> Result<()> {
    remove_where(directory, |name| name.starts_with(fs::TEMP_PREFIX))
}

pub fn remove_where(directory: &Path, unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let attempt = || {
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            if unwanted(&entry.file_name().to_string_lossy()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        std::io::Result::Ok(())
    };
    attempt().with_context(|| format!("cannot tidy {}", directory.display()))
}
