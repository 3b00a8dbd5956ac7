//! Prepares a job, and runs its build stage.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_base::stop::Stop;
use debwright_base::{fs, parallel};
use debwright_deb::UnpackedDependencies;
use debwright_deb::own::{SourceControl, changelog, database};
use debwright_model::CacheUse;
use debwright_model::config::Tables;
use debwright_model::config::package::Packager;
use debwright_sandbox::Sandbox;
use serde::{Deserialize, Serialize};

use crate::build::toolchain::Toolchain;
use crate::build::{
    self, BuildDirs, BuildSystem, Cache, Flags, SearchPaths, capabilities, own_packaging,
};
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
    /// The directory under which the build sees the dependencies' files.
    dependencies_top: PathBuf,
    search_paths: SearchPaths,
    pub sandbox: Sandbox,
    /// The build's directories, as paths on the host.
    pub directories: BuildDirs,
    pub(super) stop: &'a Stop,
}

/// The result of the build stage, apart from the staging tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Built {
    pub summary: String,
    pub toolchain: Toolchain,
    pub cache: Option<CacheUse>,
}

impl<'a> Job<'a> {
    /// Prepares a job, and unpacks its dependencies.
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

        let sandbox = capabilities::watch(sandbox, &gates.work.with_extension("setcap"))?;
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
            dependencies_top,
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
        let system = BuildSystem::detect(&tables.build, tables.package.from, &exists)?;
        let uses_cmake = match system {
            BuildSystem::CMake | BuildSystem::CPack => true,
            BuildSystem::Debian => {
                SourceControl::read(&self.directories.source, &self.build_directory())?
                    .needs("cmake")
            }
            _ => false,
        };
        Ok(build::Request {
            target: &spec.verify.sandbox.target,
            config: &tables.build,
            system,
            uses_cmake,
            has_own_database: self.has_own_database(),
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

    /// Returns the directory of the build file, relative to the top of the source.
    fn build_directory(&self) -> PathBuf {
        self.tables.build.dir_in(Path::new(""))
    }

    fn has_own_database(&self) -> bool {
        self.tables.package.is_own_packaging() && !self.dependencies.is_empty()
    }

    /// Empties the build's directories, writes the sources into them, and adds what the project's
    /// own packaging reads.
    pub(crate) fn check_out(&self, inputs: &dyn Inputs) -> Result<()> {
        inputs.check_out(&self.directories)?;
        let work = &self.directories.work;
        let no_capabilities = BTreeMap::new();
        let request = self.packaging_request(&[], &no_capabilities);
        let earlier = self.spec.earlier_changelog.as_deref().unwrap_or_default();
        match self.tables.package.from {
            Packager::Debwright => {}
            Packager::Debian => changelog::add_entry(&request, &self.build_directory(), earlier)?,
            Packager::CPack => {
                let (name, script) = own_packaging::CPACK_SCRIPT;
                std::fs::write(work.join(name), script)?;
                std::fs::write(
                    work.join("maintainer"),
                    self.tables.package.maintainer.to_string(),
                )?;
                let changelog = changelog::compressed(&request, earlier)?;
                std::fs::write(work.join(own_packaging::CHANGELOG), changelog)?;
            }
        }
        if self.has_own_database() {
            let system = self.sandbox.system_directory();
            let out = work.join(own_packaging::DATABASE);
            database::write(system, &self.dependencies, &self.dependencies_top, &out)?;
        }
        Ok(())
    }

    /// Checks out the sources and builds them into the staging tree.
    pub fn build(&self, inputs: &dyn Inputs, events: EventSink) -> Result<Built> {
        self.check_out(inputs)?;
        let mut request = self.build_request()?;
        if let Some(reason) = self.sandbox.unisolated_reason() {
            events(Event::Warning(format!("building without a sandbox: {reason}")))?;
        }
        if self.dependencies_top != Path::new("/") {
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

        let reset_sources = || self.check_out(inputs);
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

    /// Keeps what is needed to package again, until the next build empties the work directory.
    pub(crate) fn keep_build(&self, built: &Built) -> Result<()> {
        fs::remove_tree(&self.directories.objects)?;
        let record = serde_json::to_vec(&(&self.spec.commit, built))?;
        fs::write_atomic(&self.directories.work.join(KEPT_BUILD_FILE), &record, 0o600)
    }

    /// Returns the build that [`Self::keep_build`] has kept, if it is of this job's commit.
    pub(crate) fn kept_build(&self) -> Option<Built> {
        // The project's own packaging has to run again, to include the new changelog.
        if self.tables.package.is_own_packaging() {
            return None;
        }
        let record =
            fs::read_limited(&self.directories.work.join(KEPT_BUILD_FILE), 16 << 20).ok()?;
        let (commit, built): (String, Built) = serde_json::from_slice(&record).ok()?;
        (commit == self.spec.commit).then_some(built)
    }
}
