//! The packaging stage of a job.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use debwright_deb::own::OwnPackages;
use debwright_deb::{
    Baseline, Distribution, Identity, Limits, PackageFile, Packed, Packing, Vendor,
};
use debwright_model::Artifact;
use debwright_model::capabilities::Capabilities;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::build::capabilities;
use crate::{Inheritance, Inputs, Job};

/// The result of the packaging stage.
#[derive(Serialize, Deserialize)]
pub struct Packaged {
    pub packages: Vec<Artifact>,
    pub baseline: Inheritance,
    pub warnings: Vec<String>,
}

/// Packages whose names are known, but which have not been written to the output directory.
enum Pending<'a> {
    FromStagingTree(Packing<'a>),
    FromOwnPackaging(OwnPackages<'a>),
}

impl<'a> Pending<'a> {
    fn new(request: &'a debwright_deb::Request) -> Result<Self> {
        Ok(if request.config.is_own_packaging() {
            Self::FromOwnPackaging(OwnPackages::new(request)?)
        } else {
            Self::FromStagingTree(Packing::new(request)?)
        })
    }

    fn identity(&self) -> Identity {
        match self {
            Self::FromStagingTree(packing) => packing.identity(),
            Self::FromOwnPackaging(packages) => packages.identity(),
        }
    }

    fn baseline(&self, previous: &[PathBuf]) -> Result<Baseline> {
        match self {
            Self::FromStagingTree(packing) => packing.baseline(previous),
            Self::FromOwnPackaging(_) => Baseline::of_abi_breaks(previous),
        }
    }

    fn write(self, baseline: &Baseline) -> Result<Packed> {
        match self {
            Self::FromStagingTree(packing) => packing.write(baseline),
            Self::FromOwnPackaging(packages) => packages.write(baseline),
        }
    }
}

impl Job<'_> {
    /// Makes the packages from what the build has staged.
    pub fn package(&self, inputs: &dyn Inputs) -> Result<Packaged> {
        let spec = &self.spec;
        let build_dirs = [self.directories.work.clone(), self.sandbox.work().to_owned()];
        let capabilities = capabilities::recorded(&self.sandbox, &self.directories)?;
        let request = self.packaging_request(&build_dirs, &capabilities);
        let pending = Pending::new(&request)?;
        let mut baseline = if let Some(recorded) = &spec.baseline {
            recorded.clone()
        } else {
            let predecessors = inputs.predecessors(&pending.identity())?;
            let packaging = pending.baseline(&predecessors.files())?;
            Inheritance { packaging, version: predecessors.version }
        };
        if let Some(changelog) = &spec.earlier_changelog {
            baseline.packaging.changelog = changelog.clone();
        }
        for (package, abi_break) in &spec.abi_breaks {
            baseline.packaging.declare_abi_break(package, abi_break);
        }

        let mut packed = pending.write(&baseline.packaging)?;
        let files: Vec<_> =
            packed.packages.iter().map(|package| PackageFile::open(&package.path)).try_collect()?;
        // A reproduction must give what was released, even if the distribution has changed since.
        let is_reproduction = spec.baseline.is_some();
        if !is_reproduction
            && self.adapt_to_distribution(&request, &mut baseline, &files, inputs)?
        {
            packed = Pending::new(&request)?.write(&baseline.packaging)?;
        }
        Ok(Packaged { packages: packed.packages, baseline, warnings: packed.warnings })
    }

    pub(crate) fn packaging_request<'b>(
        &'b self,
        build_dirs: &'b [PathBuf],
        staged_capabilities: &'b BTreeMap<PathBuf, Capabilities>,
    ) -> debwright_deb::Request<'b> {
        let Self { spec, tables, directories, stop, .. } = self;
        let target = &spec.verify.sandbox.target;
        let vendor = match (target.distribution(), &tables.suite) {
            (Some(distribution), Some(suite)) => Vendor::of(distribution, suite.as_str()),
            _ => Vendor::default(),
        };
        debwright_deb::Request {
            target,
            vendor,
            project: &spec.verify.project,
            config: &tables.package,
            staging: &directories.staging,
            out: &spec.output_directory,
            source_directory: &directories.source,
            version: &spec.version,
            time: spec.time,
            channel: &spec.channel,
            changes: &spec.changelog,
            system_directory: self.sandbox.system_directory(),
            dependencies: &self.dependencies,
            has_dependants: spec.has_dependants,
            build_dirs,
            staged_capabilities,
            limits: Some(Limits { sandbox: &spec.verify.sandbox, timeout: tables.build.timeout.0 }),
            stop,
        }
    }

    /// Adds what the packages need in order to replace the distribution's own packages. Returns
    /// whether `baseline` has changed, so that the packages must be written again.
    fn adapt_to_distribution(
        &self,
        request: &debwright_deb::Request,
        baseline: &mut Inheritance,
        files: &[PackageFile],
        inputs: &dyn Inputs,
    ) -> Result<bool> {
        let distribution = Distribution {
            system: self.spec.verify.sandbox.environment.build_root(),
            archive: inputs.archive(),
            stop: self.stop,
        };
        distribution.refuse_outranked_packages(files)?;

        // Before the first release, clients have the distribution's packages. Later releases
        // inherit the relations that the first release declares, unless the project makes them.
        let inherits_nothing = baseline.version.is_none() || request.config.is_own_packaging();
        let is_tested = self.spec.verify.settings.install;
        let packaging = &mut baseline.packaging;
        let takes_over =
            inherits_nothing && is_tested && packaging.take_over(&distribution, files)?;
        let supersedes = request.config.supersede && packaging.supersede(&distribution, files)?;
        let carries_over =
            (is_tested || supersedes) && packaging.carry_over(request, &distribution, files)?;
        Ok(takes_over || supersedes || carries_over)
    }
}
