//! A small C library that a test can change and release. Each release is one job, with no git
//! repository, journal or APT repository.
//!
//! A test of a gate changes the library, releases it, and asserts on the gate's check:
//!
//! ```ignore
//! #[test]
//! fn a_libtool_archive_is_rejected() {
//!     let mut library = Library::new();
//!     library.release().assert_passed("libtool", &[]);
//!
//!     library.ship("$LIBDIR/libtiny.la", "");
//!     library.rejected_release().assert_failed("libtool", &["libtiny.la", "package.exclude"]);
//! }
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::stop::Stop;
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Archive, Identity};
use debwright_job::build::{self, BuildDirs};
use debwright_job::gates::{self, Accept};
use debwright_job::remote::Tree;
use debwright_job::{DescriptionKey, Event, Inputs, Job, JobSpec, Predecessors, VerifySpec};
use debwright_model::config::Config;
use debwright_model::version::Number;
use debwright_model::{Artifact, TargetName};
use debwright_sandbox::Settings;
use debwright_testing::{Ran, TestDir};

use crate::report::Report;

const CONFIG: &str = r#"state_dir = "state"

[project.tiny.build]
run = ["sh build.sh"]

[project.tiny.package]
maintainer = "Tiny Team <tiny@example.com>"
description = """tiny test library
It adds the coordinates of a point."""
compression = "gzip:1"

[project.tiny.verify]
"#;

const BUILD_SCRIPT: &str = r#"set -e
soname=libtiny.so.1
directory=$DESTDIR$LIBDIR
mkdir -p "$directory" "$DESTDIR$PREFIX/include"
cp tiny.h "$DESTDIR$PREFIX/include"
cc -g -shared -fPIC -Wl,-soname,$soname -o "$directory/$soname" tiny.c
"#;

const HEADER: &str = "struct point { int x; int y; };
struct handle;
int tiny_sum(struct point *point);
int tiny_use(struct handle *handle);
";

const SOURCE: &str = r#"#include "tiny.h"
struct handle { int count; };
int tiny_sum(struct point *point) { return point->x + point->y; }
int tiny_use(struct handle *handle) { return handle->count; }
int tiny_old(void) { return 1; }
"#;

const LICENSE: &str = "Copyright 2026 Tiny Team\nAnyone may use this for any purpose.\n";

/// The library `libtiny.so.1`, whose first release is `1.0.0+1918-1`.
///
/// The directory contains `config.toml`, `lib/build.sh`, `lib/tiny.h` and `lib/tiny.c`. A test
/// changes them with the methods of [`TestDir`].
pub struct Library {
    directory: TestDir,
    next_build: u64,
    /// The packages of the last release that passed the gates.
    baseline: Vec<Artifact>,
}

impl Deref for Library {
    type Target = TestDir;

    fn deref(&self) -> &TestDir {
        &self.directory
    }
}

impl Library {
    pub fn new() -> Self {
        let directory = TestDir::default();
        directory.write("config.toml", CONFIG);
        directory.write("lib/build.sh", BUILD_SCRIPT);
        directory.write("lib/tiny.h", HEADER);
        directory.write("lib/tiny.c", SOURCE);
        directory.write("lib/LICENSE", LICENSE);
        Self { directory, next_build: 1918, baseline: Vec::new() }
    }

    /// Adds lines to the project's table `build`, `package` or `verify`.
    pub fn set(&self, table: &str, lines: &str) {
        let header = format!("[project.tiny.{table}]\n");
        self.edit("config.toml", &header, &format!("{header}{lines}\n"));
    }

    /// Makes the build install a file. The shell expands `path` and `text`.
    pub fn ship(&self, path: &str, text: &str) {
        let line = format!("install -D -m644 /dev/stdin \"$DESTDIR{path}\" <<END\n{text}\nEND\n");
        self.append("lib/build.sh", &line);
    }

    /// Runs a job in which no gate may fail. Its packages become the baseline of later jobs.
    #[track_caller]
    pub fn release(&mut self) -> Report {
        let report = self.run_job();
        assert!(!report.has_failure(), "a gate failed:\n{report}");
        self.baseline.clone_from(&report.packages);
        report
    }

    /// Runs a job in which a gate must fail. The baseline stays the same.
    #[track_caller]
    pub fn rejected_release(&mut self) -> Report {
        let report = self.run_job();
        assert!(report.has_failure(), "no gate failed:\n{report}");
        report
    }

    pub fn drop_debug_packages_from_baseline(&mut self) {
        self.baseline.retain(|package| !package.is_debug());
    }

    /// Runs `dpkg-deb` on one of a report's packages. `{}` in `arguments` stands for its path.
    #[track_caller]
    pub fn dpkg_deb(&self, report: &Report, package: &str, arguments: &str) -> String {
        let path = format!("{:?}", report.package(package).path);
        self.sh(&format!("dpkg-deb {}", arguments.replace("{}", &path)))
    }

    #[track_caller]
    fn run_job(&mut self) -> Report {
        let build = self.next_build;
        self.next_build += 1;
        match self.job_spec(build).and_then(|spec| self.run_stages(spec)) {
            Ok(report) => report,
            Err(error) => panic!("the job failed: {}", describe(&error)),
        }
    }

    /// Builds and packages the library, and runs every gate. A failed test shows the job's output.
    fn run_stages(&self, spec: JobSpec) -> Result<Report> {
        let stop = Stop::default();
        let verify = spec.verify.clone();
        let archive_cache = self.path("state/archive");
        let inputs = DirectoryInputs {
            sources: self.path("lib"),
            baseline: &self.baseline,
            descriptions: self.path("state/abi"),
            archive: LocalArchive::of(&verify.sandbox, Some(&archive_cache), &stop),
        };

        let job = Job::new(spec, &inputs, &stop)?;
        job.build(&inputs, &mut |event| {
            if let Event::Line(line) = event {
                println!("{line}");
            }
            Ok(())
        })?;
        let packages = job.package(&inputs)?.packages;

        let all_gates = gates::names(|_| true);
        let mut log = |line: &str| println!("{line}");
        let verdict = verify.run(&all_gates, &packages, &inputs, &stop, &mut log)?;
        Ok(Report { packages, checks: verdict.checks, abi: verdict.abi })
    }

    /// Describes a job on the host, with the settings in `config.toml`.
    fn job_spec(&self, build: u64) -> Result<JobSpec> {
        let config = Config::load(&self.path("config.toml"))?;
        let project = config.projects.values().next().unwrap();
        let target = project.target(&TargetName::default()).unwrap();

        let number = Number::parse(&format!("1.0.0+{build}")).unwrap();
        Ok(JobSpec {
            version: number.debian(project.package()?.epoch)?,
            build,
            time: "2026-03-01T03:00:00Z".parse()?,
            channel: project.channel.clone(),
            changelog: vec!["Change".to_owned()],
            earlier_changelog: None,
            commit: format!("bump-{build}"),
            source_commit: format!("source-{build}"),
            has_separate_header_checkout: false,
            recipe: target.recipe.clone(),
            environment: build::configured_environment(&target.build)?.into_iter().collect(),
            config_directory: self.path(""),
            baseline: None,
            abi_breaks: BTreeMap::new(),
            compiles_everything: false,
            reuses_staging: false,
            keeps_staging: false,
            has_dependants: false,
            dependencies_directory: self.path("state/dependencies"),
            output_directory: self.path(&format!("state/packages/{build}")),
            verify: verify_spec(&config),
        })
    }
}

/// Describes the gates of a config's only project, on the host.
pub fn verify_spec(config: &Config) -> VerifySpec {
    let project = config.projects.values().next().unwrap();
    let target = project.target(&TargetName::default()).unwrap();
    VerifySpec {
        project: project.name.clone(),
        settings: target.verify.clone(),
        sandbox: Settings::new(config, &project.name, &target.name, &target.build, None),
        is_published: false,
        has_build_environment: true,
        dependencies: Vec::new(),
        version_macros: Vec::new(),
        accept: Accept::Nothing,
        accepted_earlier: BTreeSet::new(),
        work: config.state.path().join("work"),
        scratch: config.state.path().join("scratch"),
    }
}

/// Gives a job the files of a directory as its sources, and a fixed baseline.
pub struct DirectoryInputs<'a> {
    pub sources: PathBuf,
    pub baseline: &'a [Artifact],
    /// The directory in which ABI descriptions are stored.
    pub descriptions: PathBuf,
    pub archive: LocalArchive<'a>,
}

impl Inputs for DirectoryInputs<'_> {
    fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        directories.reset()?;
        Ran::of(Command::new("cp").arg("-RT").args([&self.sources, &directories.source])).ok();
        Ok(())
    }

    fn source_tree(&self) -> Result<Arc<Tree>> {
        unreachable!("only an executor asks for the listing")
    }

    fn predecessors(&self, _: &Identity) -> Result<Predecessors> {
        let version = self.baseline.first().and_then(|package| package.version.clone());
        Ok(Predecessors { version, packages: self.baseline.to_vec() })
    }

    fn abi_description(&self, key: &DescriptionKey) -> Result<Option<Vec<u8>>> {
        Ok(std::fs::read(self.descriptions.join(key.as_str())).ok())
    }

    fn store_abi_description(&self, key: &DescriptionKey, bytes: &[u8]) -> Result<()> {
        std::fs::create_dir_all(&self.descriptions)?;
        Ok(std::fs::write(self.descriptions.join(key.as_str()), bytes)?)
    }

    fn archive(&self) -> &dyn Archive {
        &self.archive
    }
}
