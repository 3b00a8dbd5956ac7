//! The inputs of one build: its directories, its sandbox and its environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::process::{SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::secret::{self, Secret};
use debwright_base::stop::Stop;
use debwright_base::{fs, parallel};
use debwright_model::TargetName;
use debwright_model::config::SecretSource;
use debwright_model::config::build::{Build, is_secret};
use debwright_model::version::Version;
use debwright_sandbox::Sandbox;

use super::helpers::Helpers;
use super::search::SearchPaths;
use super::system::BuildSystem;
use super::{cross, own_packaging};

/// A query needs a time limit, because it can start real work. A recipe that uses `$(MAKE)` runs
/// even in a dry run, and a script may ignore `--help`.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

/// Rewrites `-march=native` on Clang's command line. Clang then fails with an error that quotes
/// this name as an unknown processor.
const CLANG_REJECTS_NATIVE: &str =
    "# s/^-m(arch|cpu)=native$/-march=native-is-refused-without-build.allow_native/";

/// The directories of one build, under a common parent.
pub struct BuildDirs {
    pub work: PathBuf,
    pub source: PathBuf,
    /// The checkout with the version header. It equals `source` if the project has one repository.
    pub version: PathBuf,
    pub objects: PathBuf,
    pub staging: PathBuf,
    home: PathBuf,
}

impl BuildDirs {
    /// Returns the directories under `work`, for a project whose version header is in its source.
    pub fn under(work: &Path) -> Self {
        Self {
            work: work.to_owned(),
            source: work.join("source"),
            version: work.join("source"),
            objects: work.join("objects"),
            staging: work.join("staging"),
            home: work.join("home"),
        }
    }

    /// Gives the version header a checkout of its own.
    pub fn with_header_checkout(self) -> Self {
        Self { version: self.work.join("version"), ..self }
    }

    /// Creates the directories, and removes anything that they contain.
    pub fn reset(&self) -> Result<()> {
        fs::remove_tree(&self.work)?;
        fs::create_dir(&self.work, 0o700)?;
        for directory in [&self.source, &self.version, &self.objects, &self.staging, &self.home] {
            std::fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        Ok(())
    }
}

/// The settings that route compilations through ccache.
#[derive(Default)]
pub struct Cache {
    pub(super) is_on: bool,
    /// `build.env` can override these variables.
    pub(super) variables: Variables,
    /// A directory for the front of `PATH`, with wrappers for ccache and the compilers.
    pub(super) wrapper_directory: Option<String>,
}

/// Everything that is needed to run the commands of one build.
pub struct Request<'a> {
    pub config: &'a Build,
    pub system: BuildSystem,
    pub sandbox: &'a Sandbox,
    pub target: &'a TargetName,
    /// The build's directories, as paths inside the sandbox.
    pub directories: BuildDirs,
    pub prefix: &'a Path,
    pub libdir: PathBuf,
    pub search_paths: &'a SearchPaths,
    pub cache: Cache,
    /// Whether CMake runs the compilers, directly or for the project's own packaging.
    pub uses_cmake: bool,
    /// Whether the work directory has a copy of dpkg's database that includes the dependencies.
    pub has_own_database: bool,
    pub version: &'a Version,
    pub build: u64,
    pub time: jiff::Timestamp,
    pub stop: &'a Stop,
}

impl Request<'_> {
    /// Runs a shell line only to read its output. It is not an error if the line fails or times
    /// out.
    pub(super) fn query(
        &self,
        line: &str,
        flags: Variables,
        mut on_output: impl FnMut(&str),
    ) -> Result<()> {
        let command = Supervised::new(self.shell(line, flags)?, self.stop);
        let result = command.timeout(QUERY_TIMEOUT.min(self.config.timeout.0)).stream(|output| {
            on_output(output);
            Ok(())
        });
        match result {
            Err(error) if !error.is::<TimedOut>() => Err(error),
            _ => Ok(()),
        }
    }

    /// Returns the command for a shell line. It runs in the directory with the build file, and has
    /// the build's environment.
    pub(super) fn shell(&self, line: &str, flags: Variables) -> Result<Command> {
        let environment: Vec<_> = self.environment(flags)?.into_iter().collect();
        let directory = self.config.dir_in(&self.directories.source);
        self.sandbox.command(&["/bin/sh", "-ec", line], &directory, &environment)
    }

    /// Assembles the build's environment. Later values override earlier ones.
    fn environment(&self, flags: Variables) -> Result<BTreeMap<String, String>> {
        let BuildDirs { version, objects, staging, home, .. } = &self.directories;
        let text = |path: &Path| path.display().to_string();
        let jobs = parallel::processors();
        let mut variables = vec![
            ("PATH", SYSTEM_PATH.to_owned()),
            ("HOME", text(home)),
            ("LC_ALL", "C.UTF-8".to_owned()),
            ("TZ", "UTC".to_owned()),
            ("DESTDIR", text(staging)),
            ("PREFIX", text(self.prefix)),
            ("LIBDIR", text(&self.libdir)),
            ("SOURCE_DATE_EPOCH", self.time.as_second().to_string()),
            ("DEBWRIGHT_VERSION", self.version.to_string()),
            ("DEBWRIGHT_BUILD", self.build.to_string()),
            ("DEBWRIGHT_VERSION_DIR", text(version)),
            ("DEBWRIGHT_BUILD_DIR", text(objects)),
            ("DEBWRIGHT_JOBS", jobs.to_string()),
            ("XDG_CACHE_HOME", text(self.sandbox.cache())),
            ("CCACHE_DIR", text(&self.sandbox.cache().join("ccache"))),
        ];
        if self.target.is_named() {
            variables.push(("DEBWRIGHT_TARGET", self.target.to_string()));
        }
        if self.system == BuildSystem::Debian {
            // debian/rules chooses the compiler and its flags.
            variables.push(("DEB_LDFLAGS_APPEND", self.search_paths.link_flags.join(" ")));
        } else {
            variables.extend(self.target.foreign().into_iter().flat_map(cross::variables));
            variables.extend(flags);
        }
        if self.has_own_database {
            let database = self.directories.work.join(own_packaging::DATABASE);
            variables.push(("DPKG_ADMINDIR", text(&database)));
        }
        variables.extend_from_slice(&self.search_paths.variables);
        variables.extend_from_slice(&self.cache.variables);

        let mut environment: BTreeMap<String, String> =
            variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        environment.extend(configured_environment(self.config)?);

        let mut prepend = |name: &str, value: &str, separator: &str| {
            let joined = match environment.get(name) {
                Some(rest) => format!("{value}{separator}{rest}"),
                None => value.to_owned(),
            };
            environment.insert(name.to_owned(), joined);
        };
        if let Some(wrapper_directory) = &self.cache.wrapper_directory {
            prepend("PATH", wrapper_directory, ":");
        }
        // See `native.rs`.
        if !self.config.allow_native {
            prepend("COMPILER_PATH", &Helpers::of(self.sandbox).in_build("assembler"), ":");
            prepend("CCC_OVERRIDE_OPTIONS", CLANG_REJECTS_NATIVE, " ");
        }
        Ok(environment)
    }
}

/// Reads the values of `build.env`, and registers the secret values for redaction.
pub fn configured_environment(config: &Build) -> Result<Vec<(String, String)>> {
    let mut environment = Vec::new();
    for (name, source) in &config.env {
        let value = source.read().with_context(|| format!("cannot set {name} for the build"))?;
        if is_secret(name, source) {
            value.expose().lines().for_each(secret::hide);
        }
        environment.push((name.to_string(), value.expose().to_owned()));
    }
    Ok(environment)
}

/// Replaces the sources in `build.env` with the values that [`configured_environment`] has read,
/// possibly on another machine.
pub(crate) fn set_environment(config: &mut Build, values: &BTreeMap<String, String>) {
    for (name, source) in &mut config.env {
        let value = values.get(name.as_str()).cloned().unwrap_or_default();
        if is_secret(name, source) {
            value.lines().for_each(secret::hide);
        }
        *source = SecretSource::Literal(Secret::new(value));
    }
}

/// Names and values for the environment, such as the compiler flags.
pub(crate) type Variables = Vec<(&'static str, String)>;
