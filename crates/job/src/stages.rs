//! Building and packaging. The caller takes a job's stages one by one, so that it can record each.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use debwright_base::error::{ErrorExt, ErrorKind};
use debwright_base::stop::Stop;
use debwright_base::{fs, parallel};
use debwright_deb::PackageFile;
use debwright_model::config::Tables;
use debwright_model::{Artifact, CacheUse};
use debwright_sandbox::Sandbox;
use serde::{Deserialize, Serialize};

use crate::baseline::Inheritance;
use crate::build::toolchain::Toolchain;
use crate::build::{self, BuildDirs, BuildSystem, Cache, Flags, Search};
use crate::dependencies;
use crate::inputs::Inputs;
use crate::runner::{Event, EventSink};
use crate::spec::JobSpec;

const KEPT: &str = "built.json";

pub struct Job<'a> {
    pub description: JobSpec,
    pub(super) tables: Tables,
    libdir: PathBuf,
    pub(super) needs: debwright_deb::UnpackedDependencies,
    are_needs_in_place: bool,
    search: Search,
    pub sandbox: Sandbox,
    /// As the host sees them.
    pub directories: BuildDirs,
    stop: &'a Stop,
}

/// What the build leaves beside the staging tree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Built {
    pub summary: String,
    pub toolchain: Toolchain,
    pub cache: Option<CacheUse>,
}

#[derive(Serialize, Deserialize)]
pub struct Packaged {
    pub packages: Vec<Artifact>,
    pub baseline: Inheritance,
    pub warnings: Vec<String>,
}

impl<'a> Job<'a> {
    /// Writes nothing, unless it has needs to unpack.
    pub fn new(description: JobSpec, supply: &dyn Inputs, stop: &'a Stop) -> Result<Self> {
        let gates = &description.gates;
        let mut tables =
            description.recipe.tables(&description.config_directory, &description.version)?;
        build::set_environment(&mut tables.build, &description.environment);
        tables.build.cache &= !description.compiles_everything;
        if let Some(problem) = build::missing_packages(&tables.build, &gates.sandbox)
            .or_else(|| build::test_obstacle(&tables.build, &gates.sandbox))
        {
            bail!(problem);
        }
        let needs = dependencies::unpack(
            &gates.needs,
            &gates.sandbox,
            &description.needs_directory,
            supply.archive(),
            stop,
        )?;
        let sandbox = Sandbox::for_build(&gates.sandbox, &gates.work, stop)?;
        let (sandbox, top) = if needs.is_empty() {
            (sandbox, "/".into())
        } else {
            // The sandbox is tried out, and cannot start without it.
            fs::create_dir(&gates.work, 0o700)?;
            sandbox.with_needs(&needs.top, stop)?
        };
        let architecture =
            gates.sandbox.target.architecture().unwrap_or_else(|| build::target(&tables.build));
        let libdir = debwright_deb::libdir(&tables.package, architecture);
        let own_series = tables.package.series.as_ref().map(|_| libdir.as_path());
        Ok(Self {
            search: Search::new(&needs, &top, own_series, architecture),
            are_needs_in_place: top == Path::new("/"),
            directories: BuildDirs::under(&gates.work, description.header_apart),
            tables,
            libdir,
            needs,
            sandbox,
            description,
            stop,
        })
    }

    /// The build of the sources that are checked out.
    pub fn build_request(&self) -> Result<build::Request<'_>> {
        let Self { description, tables, .. } = self;
        let exists = |path: &Path| self.directories.source.join(path).symlink_metadata().is_ok();
        let sandbox = &description.gates.sandbox;
        Ok(build::Request {
            target: &sandbox.target,
            config: &tables.build,
            system: BuildSystem::detect(&tables.build, &exists)?,
            sandbox: &self.sandbox,
            directories: BuildDirs::under(self.sandbox.work(), description.header_apart),
            prefix: &tables.package.prefix,
            libdir: self.libdir.clone(),
            search: &self.search,
            cache: Cache::off(),
            version: &description.version,
            build: description.build,
            time: description.time,
            stop: self.stop,
        })
    }

    pub fn build(&self, supply: &dyn Inputs, hear: EventSink) -> Result<Built> {
        supply.check_out(&self.directories)?;
        let mut request = self.build_request()?;
        if let Some(why) = self.sandbox.missing() {
            hear(Event::Warning(format!("building without a sandbox: {why}")))?;
        }
        if !self.are_needs_in_place {
            hear(Event::Warning(
                "the packages of `needs` are only on the build's search paths; putting them in their places takes bubblewrap 0.11 and Linux 5.11".to_owned(),
            ))?;
        }
        let (sandbox, needs) = (&self.description.gates.sandbox, &self.needs);
        let ((toolchain, digests), flags) = parallel::both(
            || (Toolchain::of(&request), request.system_digests(sandbox, needs)),
            || Flags::of(&request),
        );
        let (toolchain, flags) = (toolchain?, flags?);
        if let Some(warning) = request.prepare(&digests)? {
            hear(Event::Warning(warning))?;
        }
        let afresh = || supply.check_out(&self.directories);
        let result = request.run(flags, &afresh, &mut |line| hear(Event::Line(line)));
        for warning in result.map_err(|error| self.classify_failure(error, &toolchain))? {
            hear(Event::Warning(warning))?;
        }
        for directory in [&self.directories.source, &self.directories.staging] {
            let intact = directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            ensure!(intact, "the build removed {} or replaced it with a link", directory.display());
        }
        let excluded = &self.tables.package.exclude;
        request.refuse_native_code(|path| excluded.matches(path))?;
        let manner = if self.sandbox.missing().is_some() { "not sandboxed" } else { "sandboxed" };
        let (mut summary, cache) = (format!("{}, {manner}", request.system), request.cache_use()?);
        summary.extend(cache.map(|it| format!(", {it} from the cache")));
        Ok(Built { summary, toolchain, cache })
    }

    /// Marks a failed build as transient if this machine is to blame. The build's output is no
    /// evidence of that, because a test may print anything.
    fn classify_failure(&self, error: anyhow::Error, toolchain: &Toolchain) -> anyhow::Error {
        if !error.is_command_failure() {
            return error;
        }
        let cause = if fs::is_disk_full(&self.directories.work) {
            "the disk is full"
        } else if toolchain.has_compiler_changed(self.sandbox.system_directory()) {
            // Unattended upgrades also run at night.
            "the compiler's packages changed meanwhile, which may be the cause"
        } else {
            return error;
        };
        error.context(cause).with_kind(ErrorKind::Transient)
    }

    pub fn package(&self, supply: &dyn Inputs) -> Result<Packaged> {
        let Self { description: job, directories, stop, .. } = self;
        let target = &job.gates.sandbox.target;
        let distribution = target.distribution().zip(self.tables.suite.as_ref());
        let request = debwright_deb::Request {
            target,
            vendor: distribution
                .map(|(name, suite)| debwright_deb::Vendor::of(name, suite.as_str()))
                .unwrap_or_default(),
            project: &job.gates.project,
            config: &self.tables.package,
            staging: &directories.staging,
            out: &job.out,
            files: &directories.source,
            version: &job.version,
            time: job.time,
            channel: &job.channel,
            changes: &job.changelog,
            system_directory: self.sandbox.system_directory(),
            needs: &self.needs,
            is_needed: job.is_needed,
            build_dirs: &[directories.work.clone(), self.sandbox.work().to_owned()],
            limits: Some(debwright_deb::Limits {
                sandbox: &job.gates.sandbox,
                timeout: self.tables.build.timeout.0,
            }),
            stop,
        };
        let packing = debwright_deb::Packing::new(&request)?;
        let mut baseline = match &job.baseline {
            Some(frozen) => frozen.clone(),
            None => supply.predecessors(&packing.identity())?.inheritance(&packing)?,
        };
        if let Some(changelog) = &job.earlier_changelog {
            baseline.packaging.changelog = changelog.clone();
        }
        for (package, abi_break) in &job.abi_breaks {
            baseline.packaging.declare_abi_break(package, abi_break);
        }
        let mut packed = packing.write(&baseline.packaging)?;
        let debs = packed.packages.iter().map(|package| PackageFile::open(&package.path));
        let debs = debs.collect::<Result<Vec<_>>>()?;
        let distribution = debwright_deb::Distribution {
            system: job.gates.sandbox.environment.build_root(),
            archive: supply.archive(),
            stop,
        };
        // A reproduction makes what was released, whatever the distribution has by now.
        if job.baseline.is_none() {
            distribution.refuse_outranked_packages(&debs)?;
        }
        // Before the first release, clients have the distribution's packages. Later ones inherit this.
        let is_first = job.baseline.is_none() && baseline.version.is_none();
        let takes_over = is_first
            && job.gates.settings.install
            && baseline.packaging.take_over(&distribution, &debs)?;
        let supersedes = job.baseline.is_none()
            && self.tables.package.supersede
            && baseline.packaging.supersede(&distribution, &debs)?;
        if takes_over || supersedes {
            packed = debwright_deb::Packing::new(&request)?.write(&baseline.packaging)?;
        }
        Ok(Packaged { packages: packed.packages, baseline, warnings: packed.warnings })
    }

    /// Keeps what it takes to package again, until the next build empties the work directory.
    pub fn keep(&self, built: &Built) -> Result<()> {
        fs::remove_tree(&self.directories.objects)?;
        let record = serde_json::to_vec(&(&self.description.commit, built))?;
        fs::write_atomic(&self.directories.work.join(KEPT), &record, 0o600)
    }

    /// What [`Self::keep`] has left of this very build.
    pub fn kept(&self) -> Option<Built> {
        let record = fs::read_limited(&self.directories.work.join(KEPT), 16 << 20).ok()?;
        let (commit, built): (String, Built) = serde_json::from_slice(&record).ok()?;
        (commit == self.description.commit).then_some(built)
    }
}
