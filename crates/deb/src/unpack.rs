//! Unpacking packages into a directory, without dpkg.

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

/// A directory being filled. Links come last, so nothing is ever written or read through one.
#[derive(Default)]
pub struct Unpacking {
    pub top: PathBuf,
    /// Regular files, each with its package's number.
    pub files: BTreeMap<PathBuf, usize>,
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Whether /lib, /bin and /sbin go below /usr, and a file that is there stays.
    pub is_addition: bool,
}

impl Unpacking {
    /// Returns the package's files and links. `number` is what [`Self::files`] knows it by.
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
            files.extend(self.add(entry, number).with_context(context)?);
            Ok(())
        })?;
        Ok(files)
    }

    fn inside(&self, path: &Path) -> PathBuf {
        if self.is_addition { unaliased(&normalise(path)) } else { normalise(path) }
    }

    /// Returns the entry's path unless it is a directory.
    fn add(&mut self, entry: &mut TarEntry, package: usize) -> Result<Option<PathBuf>> {
        let written = entry.path()?.into_owned();
        ensure!(
            written.components().all(|part| part != Component::ParentDir),
            "the path {written:?} leads out of the package"
        );
        let (path, kind) = (self.inside(&written), entry.header().entry_type());
        let place = self.top.join(&path);
        if kind.is_dir() {
            fs::create_dir_all(place)?;
            return Ok(None);
        }
        if self.is_addition && place.symlink_metadata().is_ok() {
            return Ok(Some(path));
        }
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        fs::create_dir_all(place.parent().unwrap_or(&self.top))?;
        if kind.is_symlink() {
            self.links.insert(path.clone(), target);
        } else if kind.is_hard_link() {
            if self.files.insert(path.clone(), package).is_none() {
                fs::hard_link(self.top.join(self.inside(&target)), place)?;
            }
        } else if kind.is_file() {
            let mode = if entry.header().mode()? & 0o111 == 0 { 0o644 } else { 0o755 };
            let mut file = File::create(place)?;
            std::io::copy(entry, &mut file)?;
            file.set_permissions(Permissions::from_mode(mode))?;
            self.files.insert(path.clone(), package);
        } else {
            bail!("{written:?} is neither a file, a directory nor a link");
        }
        Ok(Some(path))
    }

    /// Each link leads to the same place in the tree as it would in an installed system.
    pub fn make_links(&self) -> Result<()> {
        for (path, target) in &self.links {
            let directory = path.parent().unwrap_or(path);
            let up: PathBuf = directory.components().map(|_| Component::ParentDir).collect();
            let absolute = self.inside(&Path::new("/").join(directory).join(target));
            // All directories exist by now, so a link never takes the place of another one's parent.
            match symlink(Path::new(".").join(up).join(absolute), self.top.join(path)) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                made => {
                    made.with_context(|| format!("cannot unpack the link {}", path.display()))?;
                }
            }
        }
        Ok(())
    }
}
