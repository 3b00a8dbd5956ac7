//! Writes one channel into a directory, as a complete repository of its own.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use debwright_base::clock::now;
use debwright_base::error::Diagnostic;
use debwright_base::{fs, parallel};
use debwright_model::Channel;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::channel_list::{self, Channels};
use crate::keys::{self, PUBLIC_KEY};
use crate::pool::Package;
use crate::repositories::Repositories;
use crate::suite::{self, Suite, WriteContext};
use crate::writer::{LostChannels, Writer};
use crate::{losses, pool};

/// The result of [`Writer::export`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exported {
    /// The number of package files, including the keyring package.
    pub packages: usize,
    pub bytes: u64,
}

/// Fails unless the directory is empty or missing, because any file in it would become a part of
/// the export. It must also be outside the repository, which would publish it.
pub fn check_export_directory(directory: &Path, repository: &Path) -> Result<()> {
    let absolute = fs::without_dots(&std::path::absolute(directory)?);
    ensure!(
        !absolute.starts_with(fs::without_dots(repository)),
        Diagnostic::usage(format!("{} is inside the repository", directory.display()))
            .hint("export into another directory")
    );

    let entries = match std::fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.with_context(|| format!("cannot read {}", directory.display()))?,
    };
    ensure!(
        entries.flatten().all(|entry| entry.file_name() == "lost+found"),
        Diagnostic::usage(format!("{} is not empty", directory.display()))
            .hint("export into a new or empty directory")
    );
    Ok(())
}

impl Writer<'_> {
    /// Copies a channel or a snapshot to `out`, and signs the copy. The copy has no trace of other
    /// channels or of earlier releases. Each distribution's `InRelease` is written last.
    pub fn export(&self, channel: &Channel, out: &Path) -> Result<Exported> {
        ensure!(!self.existing()?.is_empty(), Diagnostic::conflict("nothing is published yet"));
        let (top, _lock) = self.lock(LostChannels::Refuse)?;
        check_export_directory(out, &top.top_dir)?;
        let known = Repositories::new(top.clone()).suite_names()?;
        ensure!(
            known.contains(channel),
            Diagnostic::not_found(format!(
                "there is no channel {channel}; the channels and snapshots are: {}",
                known.iter().join(", ")
            ))
        );
        let now = now();
        let keys = keys::unlock_keys(&top, now)?.context("there is no signing key")?;

        let mut exported = Exported::default();
        let mut written = Channels::new();
        for settings in top.all() {
            if !suite::published(&settings.dir)?.contains(channel) {
                continue;
            }
            let source = [Suite::read(&settings.dir, channel)?];
            losses::refuse(losses::lost_trust(&settings, &source, &keys))?;
            losses::refuse(losses::lost_files(&settings, &source))?;
            let [source] = source;

            let root = out.join(settings.directory());
            let mut copy = Suite::new(&root, channel);
            copy.catalog = Catalog::frozen(source.catalog.projects.clone());
            copy.catalog.keyring.clone_from(&source.catalog.keyring);
            let packages = copy.catalog.packages().unique_by(|package| &package.file).collect_vec();
            self.copy_packages(&packages, &settings.dir, &root)?;
            exported.packages += packages.len();
            exported.bytes += packages.iter().map(|package| package.size).sum::<u64>();
            fs::write_atomic(&root.join(PUBLIC_KEY), keys.public.as_bytes(), 0o644)?;

            let heads = source.head.iter().flat_map(|head| head.contents.indexed_architectures());
            let architectures = heads.map(String::from).collect();
            copy.write(
                &WriteContext { settings: &settings, keys: &keys, architectures, now },
                &source.entries(),
            )?;
            written.insert((settings.distribution.clone(), channel.clone()));
        }
        let list = channel_list::render(&written);
        fs::write_atomic(&out.join(channel_list::NAME), list.as_bytes(), 0o644)?;
        Ok(exported)
    }

    /// Copies packages from one repository's directory to another, and flushes them to disk.
    fn copy_packages(&self, packages: &[&Package], from: &Path, to: &Path) -> Result<()> {
        fs::create_dir(to, 0o755)?;
        parallel::map(packages, parallel::processors(), |package| {
            let source = from.join(&package.file);
            let copy = || {
                std::fs::create_dir_all(pool::directory(to, package))?;
                pool::copy_checked(
                    package,
                    &source,
                    &mut File::create(to.join(&package.file))?,
                    self.stop,
                )
            };
            copy().with_context(|| format!("cannot copy {} to {}", source.display(), to.display()))
        })?;
        fs::sync_file_system(to)
    }
}
