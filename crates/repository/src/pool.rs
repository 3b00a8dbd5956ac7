//! The pool, which stores one file for each package name, version and architecture. The bytes of a
//! pool file never change.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use debwright_base::stop::Stop;
use debwright_base::{fault, fs};
use debwright_deb::format::Deb;
use debwright_model::version::Version;
use debwright_model::{Artifact, ArtifactKind};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::settings::Settings;

pub(crate) const DIRECTORY: &str = "pool";

/// A package file in the pool, as the catalog records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Package {
    pub name: String,
    pub version: Version,
    pub architecture: String,
    /// The path relative to the repository's directory.
    pub file: String,
    pub sha256: String,
    pub size: u64,
    /// Whether the package gives a package of a series its plain name. The catalog does not store
    /// this field, so it is only valid while the package is being added.
    #[serde(skip)]
    pub is_series_alias: bool,
}

impl Package {
    pub(crate) fn artifact(&self, settings: &Settings) -> Artifact {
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

    /// Whether apt chooses between the two packages by version alone.
    pub(crate) fn competes_with(&self, other: &Self) -> bool {
        let shares_clients = self.architecture == other.architecture
            || self.architecture == "all"
            || other.architecture == "all";
        self.name == other.name && shares_clients
    }
}

/// A permanent failure: the repository will never accept the package. The text includes the advice,
/// because it also serves as the reason in [`crate::PublicationStatus::Refused`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Returns the directory for packages of this name, relative to the repository's directory.
pub(crate) fn directory_for(name: &str) -> String {
    let initial = name.get(..4).filter(|start| start.starts_with("lib")).or(name.get(..1));
    format!("{DIRECTORY}/main/{}/{name}", initial.unwrap_or_default())
}

/// Describes a package as it will be stored in the pool.
pub(crate) fn describe(deb: &Deb, sha256: String, size: u64) -> Package {
    let Deb { name, version, architecture, .. } = deb;
    // File names omit the epoch, but 1:1.0 and 1.0 are different versions.
    let epoch = version.epoch().filter(|epoch| *epoch > 0);
    let epoch = epoch.map(|epoch| format!("epoch-{epoch}/")).unwrap_or_default();
    let extension = if deb.control.get("Package-Type") == Some("ddeb") { "ddeb" } else { "deb" };
    let file = format!("{name}_{}_{architecture}.{extension}", version.without_epoch());
    Package {
        is_series_alias: deb.is_series_alias(),
        name: name.clone(),
        version: version.clone(),
        architecture: architecture.clone(),
        file: format!("{}/{epoch}{file}", directory_for(name)),
        sha256,
        size,
    }
}

/// Whether a path, relative to the repository's directory, is a valid name for a pool file.
pub(crate) fn is_package_path(file: &str) -> bool {
    let mut parts = file.split('/');
    parts.next() == Some(DIRECTORY)
        && (file.ends_with(".deb") || file.ends_with(".ddeb"))
        && parts.all(|part| part != "..")
}

/// Returns the error for an attempt to replace a published package with different bytes.
pub(crate) fn conflict(package: &Package) -> Refused {
    Refused(format!(
        "{} {} ({}) is already published with different bytes, and a published file never \
         changes; give the new package a higher version, an epoch or another name",
        package.name, package.version, package.architecture
    ))
}

/// Whether the package still has to be copied into the pool. Fails if its file name is already used
/// for different bytes. `recorded_hash` is the hash that any channel records for that name.
pub(crate) fn needs_copy(
    root: &Path,
    package: &Package,
    recorded_hash: Option<&str>,
) -> Result<bool> {
    ensure!(recorded_hash.is_none_or(|sha256| sha256 == package.sha256), conflict(package));
    let found = matches(root, package)?;
    ensure!(
        found != Some(false) || recorded_hash.is_some(),
        Refused(format!(
            "{} is in the pool with different bytes, though no channel lists it; `debwright repo \
             prune` removes such leftover files",
            package.file
        ))
    );
    // A recorded file that is missing or damaged is copied again.
    Ok(found != Some(true))
}

/// Whether the package's file exists and has the expected size. The contents are not read.
pub(crate) fn is_present(root: &Path, package: &Package) -> bool {
    root.join(&package.file).metadata().is_ok_and(|file| file.len() == package.size)
}

/// Returns whether the pool file has the package's hash, or `None` if the file does not exist.
pub(crate) fn matches(root: &Path, package: &Package) -> Result<Option<bool>> {
    let path = root.join(&package.file);
    if !path.exists() {
        return Ok(None);
    }
    Ok(Some(fs::sha256(&path)? == package.sha256))
}

/// Returns the directory that contains the package's file.
pub(crate) fn directory(root: &Path, package: &Package) -> PathBuf {
    root.join(Path::new(&package.file).parent().unwrap_or(Path::new(DIRECTORY)))
}

/// Copies a package into its [`directory`] and syncs it to disk. Fails if the bytes do not match
/// the package's hash.
pub(crate) fn store(root: &Path, package: &Package, from: &Path, stop: &Stop) -> Result<()> {
    let to = root.join(&package.file);
    let mut temp = fs::temp_beside(&to)?;
    copy_checked(package, from, temp.as_file_mut(), stop)
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))?;
    fault::point("apt-package-copied");
    fs::persist(temp, &to, 0o644)
}

/// Copies a package's bytes, and fails if they do not match its hash.
pub(crate) fn copy_checked(
    package: &Package,
    from: &Path,
    to: &mut File,
    stop: &Stop,
) -> Result<()> {
    let mut source = File::open(from)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; package.size.clamp(1, 1 << 18) as usize];
    while let count @ 1.. = source.read(&mut buffer)? {
        stop.check()?;
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
    }
    ensure!(
        hex::encode(hasher.finalize()) == package.sha256,
        "the file has changed since it was checked"
    );
    Ok(())
}

/// Deletes a pool file and the directories that become empty. Returns the size of the file, or
/// `None` if it did not exist.
pub(crate) fn remove(root: &Path, file: &str) -> Result<Option<u64>> {
    let path = root.join(file);
    let size = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        result => result.and_then(|metadata| std::fs::remove_file(&path).map(|()| metadata.len())),
    };
    let size = size.with_context(|| format!("cannot remove {}", path.display()))?;
    for directory in Path::new(file).ancestors().skip(1) {
        if directory == Path::new(DIRECTORY) || std::fs::remove_dir(root.join(directory)).is_err() {
            break;
        }
    }
    Ok(Some(size))
}

/// Lists every package and unfinished copy in the pool, as paths relative to `root`.
pub(crate) fn files(root: &Path) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(root.join(DIRECTORY)) {
        let entry = entry.with_context(|| format!("cannot read the pool in {}", root.display()))?;
        let is_unfinished = entry.file_name().to_string_lossy().starts_with(fs::TEMP_PREFIX);
        if let Some(file) = entry.path().strip_prefix(root)?.to_str()
            && (is_unfinished || is_package_path(file))
            && entry.file_type().is_file()
        {
            files.push(file.to_owned());
        }
    }
    Ok(files)
}

/// Deletes the temporary files that an interrupted writer left in a directory. The caller must hold
/// the repository's lock.
pub(crate) fn remove_unfinished(directory: &Path) -> Result<()> {
    remove_where(directory, |name| name.starts_with(fs::TEMP_PREFIX))
}

/// Deletes the files in a directory whose names `is_unwanted` selects.
pub(crate) fn remove_where(directory: &Path, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
    let remove_files = || {
        for entry in std::fs::read_dir(directory)? {
            let entry = entry?;
            if is_unwanted(&entry.file_name().to_string_lossy()) {
                std::fs::remove_file(entry.path())?;
            }
        }
        std::io::Result::Ok(())
    };
    remove_files().with_context(|| format!("cannot clean up {}", directory.display()))
}
