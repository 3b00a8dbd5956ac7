//! What one build is given: its directories, its sandbox and its environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use debwright_base::process::{SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::secret::Secret;
use debwright_base::stop::Stop;
use debwright_model::TargetName;
use debwright_model::config::SecretSource;
use debwright_model::config::build::{Build, is_secret};
use debwright_model::version::Version;
use debwright_sandbox::Sandbox;

use super::helpers::Helpers;
use super::search::Search;
use super::system::BuildSystem;

/// A question can start real work: a recipe that names `$(MAKE)` runs even in a dry run, and a
/// script may ignore `--help`.
const PATIENCE: Duration = Duration::from_secs(120);

/// An edit of Clang's command line. Clang then reports an unknown processor by this name.
const CLANG_REJECTS_NATIVE: &str =
    "# s/^-m(arch|cpu)=native$/-march=native-is-refused-without-build.allow_native/";

/// The directories of one build, under a common parent.
pub struct BuildDirs {
    pub work: PathBuf,
    pub source: PathBuf,
    /// The checkout that holds the header; `source` where there is one repository.
    pub version: PathBuf,
    pub objects: PathBuf,
    pub staging: PathBuf,
    home: PathBuf,
}

impl BuildDirs {
    pub fn under(work: &Path, header_apart: bool) -> Self {
        Self {
            work: work.to_owned(),
            source: work.join("source"),
            version: work.join(if header_apart { "version" } else { "source" }),
            objects: work.join("objects"),
            staging: work.join("staging"),
            home: work.join("home"),
        }
    }

    /// Leaves them all empty.
    pub fn reset(&self) -> Result<()> {
        debwright_base::fs::remove_tree(&self.work)?;
        debwright_base::fs::create_dir(&self.work, 0o700)?;
        for directory in [&self.source, &self.version, &self.objects, &self.staging, &self.home] {
            std::fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
        }
        Ok(())
    }
}

/// What leads compilers through ccache.
#[derive(Default)]
pub struct Cache {
    pub(super) is_on: bool,
    /// `build.env` may replace each.
    pub(super) variables: Variables,
    /// A directory for the front of `PATH`, with stand-ins for ccache and the compilers.
    pub(super) stand_ins: Option<String>,
}

pub struct Request<'a> {
    pub config: &'a Build,
    pub system: BuildSystem,
    pub sandbox: &'a Sandbox,
    pub target: &'a TargetName,
    /// As the build sees them.
    pub directories: BuildDirs,
    pub prefix: &'a Path,
    pub libdir: PathBuf,
    pub search: &'a Search,
    pub cache: Cache,
    pub version: &'a Version,
    pub build: u64,
    pub time: jiff::Timestamp,
    pub stop: &'a Stop,
}

impl Request<'_> {
    /// Runs a shell line only for what it says, so it may fail, or be ended when it takes long.
    pub(super) fn ask(
        &self,
        line: &str,
        flags: Variables,
        mut hear: impl FnMut(&str),
    ) -> Result<()> {
        let job = Supervised::new(self.shell(line, flags)?, self.stop);
        let ended = job.timeout(PATIENCE.min(self.config.timeout.0)).stream(|said| {
            hear(said);
            Ok(())
        });
        match ended {
            Err(error) if !error.is::<TimedOut>() => Err(error),
            _ => Ok(()),
        }
    }

    /// A shell line in the directory with the build file, with the build's environment.
    pub(super) fn shell(&self, line: &str, flags: Variables) -> Result<Command> {
        let BuildDirs { source, version, objects, staging, home, .. } = &self.directories;
        let text = |path: &Path| path.display().to_string();
        let jobs = debwright_base::parallel::processors();
        let mut environment: BTreeMap<String, String> = [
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
        ]
        .into_iter()
        .chain(self.target.is_named().then(|| ("DEBWRIGHT_TARGET", self.target.to_string())))
        .chain(self.target.foreign().map(super::cross::variables).unwrap_or_default())
        .chain(self.search.variables.iter().cloned())
        .chain(self.cache.variables.iter().cloned())
        .chain(flags)
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
        environment.extend(configured_environment(self.config)?);
        let mut prepend = |name: &str, value: &str, separator: &str| {
            let joined = match environment.get(name) {
                Some(rest) => format!("{value}{separator}{rest}"),
                None => value.to_owned(),
            };
            environment.insert(name.to_owned(), joined);
        };
        if let Some(stand_ins) = &self.cache.stand_ins {
            prepend("PATH", stand_ins, ":");
        }
        // See `native.rs`.
        if !self.config.allow_native {
            prepend("COMPILER_PATH", &Helpers::of(self.sandbox).in_build("assembler"), ":");
            prepend("CCC_OVERRIDE_OPTIONS", CLANG_REJECTS_NATIVE, " ");
        }
        let directory = self.config.dir_in(source);
        self.sandbox.command(&["/bin/sh", "-ec", line], &directory, &Vec::from_iter(environment))
    }
}

/// `build.env`.
pub fn configured_environment(config: &Build) -> Result<Vec<(String, String)>> {
    let read = config.env.iter().map(|(name, source)| {
        let value = source.read().with_context(|| format!("cannot set {name} for the build"))?;
        if is_secret(name, source) {
            value.expose().lines().for_each(debwright_base::secret::hide);
        }
        Ok((name.to_string(), value.expose().to_owned()))
    });
    read.collect()
}

/// Puts in the values that [`configured_environment`] gave, perhaps on another machine.
pub fn set_environment(config: &mut Build, values: &BTreeMap<String, String>) {
    for (name, source) in &mut config.env {
        let value = values.get(name.as_str()).cloned().unwrap_or_default();
        if is_secret(name, source) {
            value.lines().for_each(debwright_base::secret::hide);
        }
        *source = SecretSource::Literal(Secret::new(value));
    }
}

/// Names and values for the environment, such as the compiler flags.
pub type Variables = Vec<(&'static str, String)>;
