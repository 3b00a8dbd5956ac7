//! Builds a checkout into a staging tree, in a fixed environment.

mod system;
pub mod toolchain;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::config::build::Build;
use crate::error::CommandFailed;
use crate::process::{self, Job, SYSTEM_PATH, TimedOut};
use crate::sandbox::Sandbox;
use crate::secret::Source;
use crate::stop::Stop;
use crate::version::DebVersion;
pub use system::BuildSystem;

/// The folders of one build, under a common parent.
pub struct Folders {
    pub work: PathBuf,
    pub source: PathBuf,
    /// The checkout that holds the header; `source` where there is one repository.
    pub version: PathBuf,
    pub objects: PathBuf,
    pub staging: PathBuf,
    home: PathBuf,
}

impl Folders {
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
        crate::fs::remove_tree(&self.work)?;
        crate::fs::create_dir(&self.work, 0o700)?;
        for folder in [&self.source, &self.version, &self.objects, &self.staging, &self.home] {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(())
    }
}

pub struct Request<'a> {
    pub config: &'a Build,
    pub system: BuildSystem,
    pub sandbox: &'a Sandbox,
    /// As the build sees them.
    pub folders: Folders,
    pub prefix: &'a Path,
    pub libdir: PathBuf,
    pub version: &'a DebVersion,
    pub build: u64,
    pub time: jiff::Timestamp,
    pub stop: &'a Stop,
}

impl Request<'_> {
    /// Runs each line of the build. A failure is a [`CommandFailed`]; the log has its output.
    pub fn run(&self, log: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let environment = self.environment()?;
        let (started, limit) = (Instant::now(), self.config.timeout.0);
        for line in self.system.lines(self.config) {
            log(&format!("$ {line}"))?;
            let command = self.sandbox.command(
                &["/bin/sh", "-ec", &line],
                &self.folders.source,
                &environment,
            )?;
            let job = Job::new(command, self.stop).timeout(limit.saturating_sub(started.elapsed()));
            let how = match job.stream(&mut *log) {
                Ok(status) if status.success() => continue,
                Ok(status) => process::describe(status),
                Err(error) if error.is::<TimedOut>() => {
                    format!("was ended: the build {} (build.timeout)", TimedOut(limit))
                }
                Err(error) => return Err(error),
            };
            return Err(CommandFailed { command: line, how, tail: Vec::new() }.into());
        }
        Ok(())
    }

    pub fn environment(&self) -> Result<Vec<(String, String)>> {
        let Folders { work, version, objects, staging, home, .. } = &self.folders;
        let text = |path: &Path| path.display().to_string();
        // Flags are split at blanks, and pass through shells.
        let mappable = text(work).chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c));
        let map = if mappable {
            format!(" -ffile-prefix-map={}=.", work.display())
        } else {
            String::new()
        };
        let compile =
            format!("-g -O2{map} -fstack-protector-strong -Wformat -Werror=format-security");
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        let mut environment: std::collections::BTreeMap<String, String> = [
            ("PATH", SYSTEM_PATH.to_owned()),
            ("HOME", text(home)),
            ("LC_ALL", "C.UTF-8".to_owned()),
            ("TZ", "UTC".to_owned()),
            ("CFLAGS", compile.clone()),
            ("CXXFLAGS", compile),
            ("CPPFLAGS", "-Wdate-time -D_FORTIFY_SOURCE=2".to_owned()),
            ("LDFLAGS", "-Wl,-z,relro -Wl,-z,now -Wl,--build-id".to_owned()),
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
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
        environment.extend(configured_environment(self.config)?);
        Ok(environment.into_iter().collect())
    }
}

/// `build.env`. What does not stand in the config itself is treated as a secret, but for `PATH`.
fn configured_environment(config: &Build) -> Result<Vec<(String, String)>> {
    let read = config.env.iter().map(|(name, source)| {
        let value = source.read().with_context(|| format!("cannot set {name} for the build"))?;
        if !matches!(source, Source::Literal(_)) && name.as_str() != "PATH" {
            value.expose().lines().for_each(crate::secret::hide);
        }
        Ok((name.to_string(), value.expose().to_owned()))
    });
    read.collect()
}

/// What would stop this build before it compiles anything. `root` is the system that it runs on.
pub fn problems(config: &Build, system: BuildSystem, root: &Path) -> Vec<String> {
    let environment = match configured_environment(config) {
        Ok(environment) => environment,
        Err(error) => return vec![crate::error::describe(&error)],
    };
    let path =
        environment.iter().find(|(name, _)| name == "PATH").map_or(SYSTEM_PATH, |(_, value)| value);
    // In a root, a link such as /usr/bin/cc leads nowhere when seen from outside.
    let installed = |tool: &str| {
        path.split(':').any(|folder| {
            root.join(folder.trim_start_matches('/')).join(tool).symlink_metadata().is_ok()
        })
    };
    let place = if root == Path::new("/") { "install it" } else { "add it to the root's packages" };
    let missing = system.tools(config).into_iter().filter(|tool| !installed(tool));
    missing
        .map(|tool| format!("the {system} build needs `{tool}`, which is not in {path}; {place}"))
        .collect()
}
