//! The build and packaging stages of a job. The caller runs them one at a time, so that it can
//! record the result of each.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_base::stop::Stop;
use debwright_base::{fs, parallel};
use debwright_deb::{Distribution, Limits, PackageFile, Packing, UnpackedDependencies, Vendor};
use debwright_model::config::Tables;
use debwright_model::{Artifact, CacheUse};
use debwright_sandbox::Sandbox;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::baseline::Inheritance;
use crate::build::toolchain::Toolchain;
use crate::build::{self, BuildDirs, BuildSystem, Cache, Flags, SearchPaths};
use crate::dependencies;
use crate::inputs::Inputs;
use crate::runner::{Event, EventSink};
use crate::spec::JobSpec;

/// The file in the work directory that describes a staging tree which was kept.
const KEPT_BUILD_FILE: &str = "built.json";

/// A job that has its sandbox and its dependencies, and is ready to build and package.
pub struct Job<'a> {
    pub spec: JobSpec,
    pub(super) tables: Tables,
    libdir: PathBuf,
    pub(super) dependencies: UnpackedDependencies,
    /// Whether the build sees the dependencies' files at their installed paths.
    are_dependencies_in_place: bool,
    search_paths: SearchPaths,
    pub sandbox: Sandbox,
    /// The build's directories, as paths on the host.
    pub directories: BuildDirs,
    stop: &'a Stop,
}

/// The result of the build stage, apart from the staging tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Built {
    pub summary: String,
    pub toolchain: Toolchain,
    pub cache: Option<CacheUse>,
}

/// The result of the packaging stage.
#[derive(Serialize, Deserialize)]
pub struct Packaged {
    pub packages: Vec<Artifact>,
    pub baseline: Inheritance,
    pub warnings: Vec<String>,
}

impl<'a> Job<'a> {
    /// Prepares a job. This writes to the disk only if there are dependencies to unpack.
    pub fn new(spec: JobSpec, inputs: &dyn Inputs, stop: &'a Stop) -> Result<Self> {
        let gates = &spec.verify;
        let mut tables = spec.recipe.tables(&spec.config_directory, &spec.version)?;
        build::set_environment(&mut tables.build, &spec.environment);
        if spec.compiles_everything {
            tables.build.cache = false;
        }
        if let Some(problem) = build::missing_packages(&tables.build, &gates.sandbox)
            .or_else(|| build::test_obstacle(&tables.build, &gates.sandbox))
        {
            bail!(problem);
        }

        let dependencies = dependencies::unpack(
            &gates.dependencies,
            &gates.sandbox,
            &spec.dependencies_directory,
            inputs.archive(),
            stop,
        )?;
        let sandbox = Sandbox::for_build(&gates.sandbox, &gates.work, stop)?;
        let (sandbox, dependencies_top) = if dependencies.is_empty() {
            (sandbox, "/".into())
        } else {
            // `with_needs` starts the sandbox as a test, which requires the work directory.
            fs::create_dir(&gates.work, 0o700)?;
            sandbox.with_dependencies(&dependencies.directory, stop)?
        };

        let architecture = gates
            .sandbox
            .target
            .architecture()
            .unwrap_or_else(|| build::target_architecture(&tables.build));
        let libdir = debwright_deb::libdir(&tables.package, architecture);
        let series_libdir = tables.package.series.is_some().then_some(libdir.as_path());
        let search_paths =
            SearchPaths::new(&dependencies, &dependencies_top, series_libdir, architecture);
        Ok(Self {
            search_paths,
            are_dependencies_in_place: dependencies_top == Path::new("/"),
            directories: spec.directories_under(&gates.work),
            tables,
            libdir,
            dependencies,
            sandbox,
            spec,
            stop,
        })
    }

    /// Describes the build of the sources, which must have been checked out.
    pub(crate) fn build_request(&self) -> Result<build::Request<'_>> {
        let Self { spec, tables, .. } = self;
        let exists = |path: &Path| self.directories.source.join(path).symlink_metadata().is_ok();
        Ok(build::Request {
            target: &spec.verify.sandbox.target,
            config: &tables.build,
            system: BuildSystem::detect(&tables.build, &exists)?,
            sandbox: &self.sandbox,
            directories: spec.directories_under(self.sandbox.work()),
            prefix: &tables.package.prefix,
            libdir: self.libdir.clone(),
            search_paths: &self.search_paths,
            cache: Cache::off(),
            version: &spec.version,
            build: spec.build,
            time: spec.time,
            stop: self.stop,
        })
    }

    /// Checks out the sources and builds them into the staging tree.
    pub fn build(&self, inputs: &dyn Inputs, events: EventSink) -> Result<Built> {
        inputs.check_out(&self.directories)?;
        let mut request = self.build_request()?;
        if let Some(reason) = self.sandbox.unisolated_reason() {
            events(Event::Warning(format!("building without a sandbox: {reason}")))?;
        }
        if !self.are_dependencies_in_place {
            let warning = "the packages of `needs` are only on the build's search paths; showing \
                           them at their installed paths requires bubblewrap 0.11 and Linux 5.11";
            events(Event::Warning(warning.to_owned()))?;
        }

        let inspect_system = || {
            let toolchain = Toolchain::of(&request);
            (toolchain, request.system_digests(&self.spec.verify.sandbox, &self.dependencies))
        };
        let ((toolchain, digests), flags) = parallel::both(inspect_system, || Flags::of(&request));
        let toolchain = toolchain?;
        let flags = flags?;
        if let Some(warning) = request.prepare(&digests)? {
            events(Event::Warning(warning))?;
        }

        let reset_sources = || inputs.check_out(&self.directories);
        let warnings = request
            .run(flags, &reset_sources, &mut |line| events(Event::Line(line)))
            .map_err(|error| self.classify_failure(error, &toolchain))?;
        for warning in warnings {
            events(Event::Warning(warning))?;
        }

        for directory in [&self.directories.source, &self.directories.staging] {
            let intact = directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            ensure!(intact, "the build removed {} or replaced it with a link", directory.display());
        }
        request.reject_native_code(|path| self.tables.package.exclude.matches(path))?;

        let isolation =
            if self.sandbox.unisolated_reason().is_some() { "not sandboxed" } else { "sandboxed" };
        let mut summary = format!("{}, {isolation}", request.system);
        let cache = request.cache_use()?;
        if let Some(cache) = cache {
            summary += &format!(", {cache} from the cache");
        }
        Ok(Built { summary, toolchain, cache })
    }

    /// Marks a failed build as transient if its disk is full. The build's output is not evidence
    /// of a problem with the machine, because a test may print anything.
    fn classify_failure(&self, error: anyhow::Error, toolchain: &Toolchain) -> anyhow::Error {
        if !error.is_command_failure() {
            return error;
        }
        if fs::is_disk_full(&self.directories.work) {
            error.context("the disk is full").with_kind(ErrorKind::Transient)
        } else if toolchain.has_compiler_changed(self.sandbox.system_directory()) {
            // This is only a hint, because an upgrade does not prove that the sources are sound.
            error.hint("the compiler's packages changed during the build, which may be the cause")
        } else {
            error
        }
    }

    /// Makes packages from the staging tree.
    pub fn package(&self, inputs: &dyn Inputs) -> Result<Packaged> {
        let spec = &self.spec;
        let build_dirs = [self.directories.work.clone(), self.sandbox.work().to_owned()];
        let request = self.packaging_request(&build_dirs);
        let packing = Packing::new(&request)?;

        let mut baseline = match &spec.baseline {
            Some(recorded) => recorded.clone(),
            None => inputs.predecessors(&packing.identity())?.inheritance(&packing)?,
        };
        if let Some(changelog) = &spec.earlier_changelog {
            baseline.packaging.changelog = changelog.clone();
        }
        for (package, abi_break) in &spec.abi_breaks {
            baseline.packaging.declare_abi_break(package, abi_break);
        }

        let mut packed = packing.write(&baseline.packaging)?;
        let files: Vec<_> =
            packed.packages.iter().map(|package| PackageFile::open(&package.path)).try_collect()?;
        // A reproduction must give what was released, even if the distribution has changed since.
        let is_reproduction = spec.baseline.is_some();
        if !is_reproduction && self.adapt_to_distribution(&mut baseline, &files, inputs)? {
            packed = Packing::new(&request)?.write(&baseline.packaging)?;
        }
        Ok(Packaged { packages: packed.packages, baseline, warnings: packed.warnings })
    }

    fn packaging_request<'b>(&'b self, build_dirs: &'b [PathBuf]) -> debwright_deb::Request<'b> {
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
            limits: Some(Limits { sandbox: &spec.verify.sandbox, timeout: tables.build.timeout.0 }),
            stop,
        }
    }

    /// Adds the relations that the packages need towards the distribution's own packages. Returns
    /// whether `baseline` has changed, so that the packages must be written again.
    fn adapt_to_distribution(
        &self,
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
        // inherit the relations that the first release declares.
        let is_first_release = baseline.version.is_none();
        let takes_over = is_first_release
            && self.spec.verify.settings.install
            && baseline.packaging.take_over(&distribution, files)?;
        let supersedes =
            self.tables.package.supersede && baseline.packaging.supersede(&distribution, files)?;
        Ok(takes_over || supersedes)
    }

    /// Keeps what is needed to package again, until the next build empties the work directory.
    pub(crate) fn keep_build(&self, built: &Built) -> Result<()> {
        fs::remove_tree(&self.directories.objects)?;
        let record = serde_json::to_vec(&(&self.spec.commit, built))?;
        fs::write_atomic(&self.directories.work.join(KEPT_BUILD_FILE), &record, 0o600)
    }

    /// Returns the build that [`Self::keep_build`] has kept, if it is of this job's commit.
    pub(crate) fn kept_build(&self) -> Option<Built> {
        let record =
            fs::read_limited(&self.directories.work.join(KEPT_BUILD_FILE), 16 << 20).ok()?;
        let (commit, built): (String, Built) = serde_json::from_slice(&record).ok()?;
        (commit == self.spec.commit).then_some(built)
    }
}
