//! Builds a checkout into a staging tree, in a fixed environment.

mod arguments;
mod flags;
mod makefile;
pub mod sample;
mod script;
mod system;
pub mod toolchain;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::config::build::Build;
use crate::error::CommandFailed;
use crate::notes::plain;
use crate::process::{self, Job, SYSTEM_PATH, TimedOut};
use crate::sandbox::Sandbox;
use crate::secret::Source;
use crate::stop::Stop;
use crate::version::DebVersion;
use flags::Clash;
pub use flags::{Flags, NO_BUILDFLAGS};
pub use makefile::Install;
use makefile::Makefile;
use script::Script;
pub use system::BuildSystem;
use system::{Configure, Lines, Survey};

/// A question can start real work: a recipe that names `$(MAKE)` runs even in a dry run, and a
/// script may ignore `--help`.
const PATIENCE: Duration = Duration::from_secs(120);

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

/// Takes each line of a build's output.
pub type Output<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Ends a build that is to start again with other flags.
#[derive(Debug, thiserror::Error)]
#[error("the build starts again")]
struct Restart;

impl Request<'_> {
    /// The whole build, and its warnings. `afresh` empties the folders and checks the source out
    /// again. A failure is a [`CommandFailed`]; the log has its output.
    pub fn run(&self, afresh: &dyn Fn() -> Result<()>, log: Output) -> Result<Vec<String>> {
        let flags = Flags::of(self)?;
        if !flags.from_distribution {
            log(&format!("debwright: {NO_BUILDFLAGS}"))?;
        }
        let lines = self.lines(&flags, afresh)?;
        self.run_lines(&[lines.configure, lines.compile].concat(), flags, afresh, log)
    }

    /// The build's shell lines, fitted to a Makefile or a `configure` that keeps to no standard.
    pub fn lines(&self, flags: &Flags, afresh: &dyn Fn() -> Result<()>) -> Result<Lines> {
        let mut survey = Survey::default();
        if self.system == BuildSystem::Make {
            survey.makefile = Makefile::survey(self, flags)?;
            afresh()?;
        } else if self.system == BuildSystem::Autotools(Configure::Committed) {
            survey.script = Script::survey(self, flags)?;
            afresh()?;
        }
        Ok(self.system.lines(&self.config.args, &self.config.run, &survey))
    }

    /// Runs a shell line only for what it says, so it may fail, or be ended when it takes long.
    fn ask(&self, line: &str, flags: &Flags, mut hear: impl FnMut(&str)) -> Result<()> {
        let job = Job::new(self.shell(line, flags)?, self.stop);
        let ended = job.timeout(PATIENCE.min(self.config.timeout.0)).stream(|said| {
            hear(said);
            Ok(())
        });
        match ended {
            Err(error) if !error.is::<TimedOut>() => Err(error),
            _ => Ok(()),
        }
    }

    /// Where our flags break a build, they give way and it starts afresh. What builds by hand must
    /// build here, and the project's own `-Werror` must still stop it.
    pub fn run_lines(
        &self,
        lines: &[String],
        mut flags: Flags,
        afresh: &dyn Fn() -> Result<()>,
        log: Output,
    ) -> Result<Vec<String>> {
        let (started, mut warnings) = (Instant::now(), Vec::new());
        loop {
            let mut sign = None;
            let result = self.attempt(lines, &flags, started, &mut |line| {
                log(line)?;
                match Clash::in_line(line).filter(|clash| flags.may_cause(*clash)) {
                    // Also as a mere warning, since our level may have replaced a higher one.
                    Some(Clash::OwnFortify) => {
                        sign = Some((Clash::OwnFortify, line.to_owned()));
                        bail!(Restart)
                    }
                    // The last one is nearest to the failure.
                    Some(clash) => sign = Some((clash, line.to_owned())),
                    None => {}
                }
                Ok(())
            });
            let failed =
                |error: &anyhow::Error| error.is::<CommandFailed>() || error.is::<Restart>();
            let in_time = started.elapsed() < self.config.timeout.0;
            let Some((clash, line)) =
                sign.filter(|_| in_time && result.as_ref().is_err_and(failed))
            else {
                return result.map(|()| warnings);
            };
            let dropped = flags.give_way(clash).join(" ");
            log(&format!("debwright: starting again without {dropped}"))?;
            if clash != Clash::OwnFortify {
                let line = plain::line(&crate::secret::redact(&line), 300);
                warnings.push(format!(
                    "built without {dropped}, since with them the build fails: {line}. Mend that, or set the flags in build.env"
                ));
            }
            afresh()?;
        }
    }

    fn attempt(
        &self,
        lines: &[String],
        flags: &Flags,
        started: Instant,
        log: Output,
    ) -> Result<()> {
        let limit = self.config.timeout.0;
        for line in lines {
            log(&format!("$ {line}"))?;
            let job = Job::new(self.shell(line, flags)?, self.stop);
            let how = match job.timeout(limit.saturating_sub(started.elapsed())).stream(&mut *log) {
                Ok(status) if status.success() => continue,
                Ok(status) => process::describe(status),
                Err(error) if error.is::<TimedOut>() => {
                    format!("was ended: the build {} (build.timeout)", TimedOut(limit))
                }
                Err(error) => return Err(error),
            };
            bail!(CommandFailed { command: line.clone(), how, tail: Vec::new() });
        }
        Ok(())
    }

    /// A shell line in the source checkout, with the build's environment.
    fn shell(&self, line: &str, flags: &Flags) -> Result<Command> {
        let Folders { source, version, objects, staging, home, .. } = &self.folders;
        let text = |path: &Path| path.display().to_string();
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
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
        .chain(flags.variables())
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
        environment.extend(configured_environment(self.config)?);
        self.sandbox.command(&["/bin/sh", "-ec", line], source, &Vec::from_iter(environment))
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
