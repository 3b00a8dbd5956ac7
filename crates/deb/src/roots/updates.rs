//! Follows the updates of a target's distribution.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_model::Architecture;
use debwright_model::config::root::PackageSpec;
use itertools::Itertools;

use super::generations::Generations;
use super::mirror::Mirror;
use super::{Log, RootSpec, base, layer};
use crate::vendor::Vendor;

/// The package lists of a target's distribution.
pub struct Updates<'a> {
    spec: &'a RootSpec,
    mirror: Mirror<'a>,
    stop: &'a Stop,
}

impl<'a> Updates<'a> {
    pub fn new(spec: &'a RootSpec, stop: &'a Stop) -> Result<Self> {
        Ok(Self { spec, mirror: Mirror::set_up(spec, stop)?, stop })
    }

    pub fn vendor(&self) -> Vendor {
        self.spec.vendor
    }

    pub fn lists_directory(&self) -> PathBuf {
        self.spec.apt_directory().join("lists")
    }

    /// Downloads the lists that have changed.
    pub fn refresh_lists(&self) -> Result<()> {
        self.mirror.update()
    }

    /// Returns the version of each package that a new client gets for these comma-separated
    /// dependencies, and for each of `packages`. Fails with `Unresolved` if apt cannot meet them.
    pub fn versions(
        &self,
        dependencies: &str,
        packages: &[PackageSpec],
    ) -> Result<BTreeMap<String, String>> {
        let _lock = self.mirror.lock()?;
        let mut versions = BTreeMap::new();
        if !dependencies.is_empty() {
            versions = self.mirror.versions(&["satisfy", "--", dependencies])?;
        }
        for package in packages {
            let mut found = self.mirror.versions(&["install", package.as_str()])?;
            // The same name may be wanted from several suites.
            let version = found.remove(package.name());
            versions.extend(found);
            versions.extend(version.map(|version| (package.to_string(), version)));
        }
        Ok(versions)
    }

    /// Replaces each of the target's roots for which the lists have upgrades.
    pub fn refresh_roots(&self, log: Log) -> Result<()> {
        let Self { spec, mirror, stop } = self;
        let has_upgrades = |root: &Path, architecture| {
            let _lock = mirror.lock()?;
            mirror.has_upgrades(root, architecture)
        };
        let directory = spec.directory(spec.architecture);
        let target_base = Generations::newest(&directory, base::KIND);
        if let Some(root) = &target_base
            && has_upgrades(&root.path, spec.architecture)?
        {
            log(&format!("making a new base root for {}", spec.sandbox.target));
            super::create(spec, stop, &mut |_| {})?;
        }

        // An executor of the target's architecture has a layer of its own.
        for builder in [Architecture::host(), spec.architecture].into_iter().dedup() {
            let Some(base) = Generations::newest(&spec.directory(builder), base::KIND) else {
                continue;
            };
            let kind = layer::kind(spec, &base, &spec.contents);
            if let Some(old) = Generations::newest(&directory, &kind)
                && has_upgrades(&old.path, builder)?
            {
                log(&format!("making a new build layer for {}", spec.sandbox.target));
                let spec = RootSpec { builder, ..(*spec).clone() };
                let binfmt = super::binfmt(&spec, stop)?;
                Generations::lock(&directory, stop, log)?.add(&kind, |work| {
                    layer::make(&spec, &base.path, mirror, binfmt.as_ref(), work, stop)
                })?;
            }
        }
        Ok(())
    }
}
