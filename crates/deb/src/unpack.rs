//! Unpacks packages into a directory, without dpkg.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use debwright_base::stop::Stop;
use debwright_payload::layout::unaliased;
use debwright_payload::tree::normalise;

use crate::member::TarEntry;
use crate::package_file::PackageFile;

/// A directory that packages are being unpacked into. Links are created last, so nothing is ever
/// written or read through a link.
#[derive(Default)]
pub struct Unpacking {
    pub directory: PathBuf,
    /// The regular files, each with the number of its package.
    pub files: BTreeMap<PathBuf, usize>,
    /// The packaged permission bits of each file and directory. On disk, a file is only 0644 or
    /// 0755, so that unpacking never creates a setuid or unreadable file.
    pub modes: BTreeMap<PathBuf, u32>,
    /// The symbolic links, each with its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Whether the packages are added to an existing tree. In that case /lib, /bin and /sbin go
    /// below /usr, and existing files are kept.
    pub is_addition: bool,
}

impl Unpacking {
    /// Unpacks a package, and returns its files and links. `number` identifies the package in
    /// [`Self::files`].
    pub fn add_package(
        &mut self,
        package: &PackageFile,
        number: usize,
        stop: &Stop,
    ) -> Result<BTreeSet<PathBuf>> {
        let deb = &package.deb;
        let mut files = BTreeSet::new();
        deb.walk(|entry| {
            stop.check()?;
            let context = || format!("cannot unpack {}", deb.path.display());
            if let Some(path) = self.add(entry, number).with_context(context)? {
                files.insert(path);
            }
            Ok(())
        })?;
        Ok(files)
    }

    /// Converts a path in a package to a path relative to the top directory.
    fn relative_path(&self, path: &Path) -> PathBuf {
        if self.is_addition { unaliased(&normalise(path)) } else { normalise(path) }
    }

    /// Unpacks one entry. Returns the entry's path unless it is a directory.
    fn add(&mut self, entry: &mut TarEntry, package: usize) -> Result<Option<PathBuf>> {
        let entry_path = entry.path()?.into_owned();
        ensure!(
            entry_path.components().all(|part| part != Component::ParentDir),
            "the path {entry_path:?} leads out of the package"
        );
        let path = self.relative_path(&entry_path);
        let kind = entry.header().entry_type();
        let destination = self.directory.join(&path);
        if !kind.is_symlink() {
            self.modes.insert(path.clone(), entry.header().mode()?);
        }
        if kind.is_dir() {
            fs::create_dir_all(destination)?;
            return Ok(None);
        }
        if self.is_addition && destination.symlink_metadata().is_ok() {
            return Ok(Some(path));
        }

        let target = entry.link_name()?.unwrap_or_default().into_owned();
        fs::create_dir_all(destination.parent().unwrap_or(&self.directory))?;
        if kind.is_symlink() {
            self.links.insert(path.clone(), target);
        } else if kind.is_hard_link() {
            if self.files.insert(path.clone(), package).is_none() {
                fs::hard_link(self.directory.join(self.relative_path(&target)), destination)?;
            }
        } else if kind.is_file() {
            let mode = if entry.header().mode()? & 0o111 == 0 { 0o644 } else { 0o755 };
            let mut file = File::create(destination)?;
            std::io::copy(entry, &mut file)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            self.files.insert(path.clone(), package);
        } else {
            bail!("{entry_path:?} is neither a file, a directory nor a link");
        }
        Ok(Some(path))
    }

    /// Creates the links, each pointing to the same path within the tree as it would in an
    /// installed system.
    pub fn make_links(&self) -> Result<()> {
        for (path, target) in &self.links {
            let directory = path.parent().unwrap_or(path);
            let to_top: PathBuf = directory.components().map(|_| Component::ParentDir).collect();
            let absolute = self.relative_path(&Path::new("/").join(directory).join(target));
            // All directories exist at this point, so a link never replaces the parent of another
            // link.
            match symlink(Path::new(".").join(to_top).join(absolute), self.directory.join(path)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                result => {
                    result.with_context(|| format!("cannot unpack the link {}", path.display()))?;
                }
            }
        }
        Ok(())
    }
}
