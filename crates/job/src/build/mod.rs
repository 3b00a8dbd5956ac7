//! Builds a checkout into a staging tree, in a fixed environment.

mod arguments;
mod cache;
mod cache_key;
pub(crate) mod capabilities;
mod configure;
mod cross;
mod flags;
mod helpers;
mod lines;
mod links;
mod makefile;
mod native;
pub(crate) mod own_packaging;
mod request;
pub mod sample;
mod search;
mod system;
pub mod toolchain;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::process::{self, SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::secret::redact;
use debwright_base::text;
use debwright_deb::system::missing_on_host;
use debwright_model::Architecture;
use debwright_model::config::build::Build;
use debwright_sandbox::{Environment, Settings, no_emulation};

use cache_key::SystemDigests;
use configure::ConfigureScript;
use flags::FlagConflict;
pub use flags::Flags;
pub(crate) use flags::missing_buildflags;
use helpers::Helpers;
use lines::{Lines, Survey};
pub use makefile::InstallBehavior;
use makefile::Makefile;
pub(crate) use request::set_environment;
pub use request::{BuildDirs, Cache, Request, configured_environment};
pub use search::SearchPaths;
pub use system::BuildSystem;
use system::Configure;

/// Receives each line of a build's output.
pub type LogSink<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Empties the build's directories and writes the sources into them again.
pub type ResetSources<'a> = &'a dyn Fn() -> Result<()>;

/// Aborts a build so that it can start again with other flags.
#[derive(Debug, thiserror::Error)]
#[error("the build starts again")]
struct Restart;

impl Request<'_> {
    /// Installs the helper scripts, and turns the compile cache on if it can work. Returns a
    /// warning if it cannot.
    pub fn prepare(&mut self, digests: &SystemDigests) -> Result<Option<String>> {
        Helpers::of(self.sandbox).reset()?;
        self.watch_for_native_code()?;
        Ok(self.enable_cache(digests)?.map(|warning| warning.to_text()))
    }

    /// Runs the whole build and returns its warnings. An error names the failed command, whose
    /// output is in the log.
    pub fn run(
        &self,
        flags: Flags,
        reset_sources: ResetSources,
        log: LogSink,
    ) -> Result<Vec<String>> {
        if !flags.from_distribution {
            for line in missing_buildflags().to_text().lines() {
                log(&format!("debwright: {line}"))?;
            }
        }
        let mut lines = self.lines(&flags, reset_sources)?;
        // Resetting the counters costs a process. A `build.run` that has never used ccache does not
        // need it.
        let has_entries = self.sandbox.cache_on_host().join("ccache").exists()
            || self.config.env.keys().any(|name| name.as_str() == "CCACHE_DIR");
        if self.cache.is_on && (self.system != BuildSystem::Custom || has_entries) {
            lines.configure.push(cache::START_COUNTING.to_owned());
        }
        self.run_lines(&[lines.configure, lines.compile].concat(), flags, reset_sources, log)
    }

    /// Returns the build's shell lines, adapted to an unconventional Makefile or `configure`.
    pub fn lines(&self, flags: &Flags, reset_sources: ResetSources) -> Result<Lines> {
        let mut survey =
            Survey { cross: self.target.foreign(), test: self.config.test, ..Survey::default() };
        if self.system == BuildSystem::Make {
            survey.makefile = Makefile::survey(self, flags)?;
            reset_sources()?;
        } else if self.system == BuildSystem::Autotools(Configure::Committed) {
            survey.configure_script = ConfigureScript::survey(self, flags)?;
            reset_sources()?;
        }

        let mut lines = self.system.lines(&self.config.args, &self.config.run, &survey);
        if self.config.runs_tests()
            && let Some(test) = self.system.test_line(&self.config.args, &survey)
        {
            // The tests run before the last line, which installs.
            lines.compile.insert(lines.compile.len() - 1, test);
        }
        Ok(lines)
    }

    /// Runs shell lines and returns warnings.
    ///
    /// If debwright's flags break the build, it drops those flags and starts again. A project that
    /// builds by hand must build here too, but the project's own `-Werror` must still stop it.
    pub(crate) fn run_lines(
        &self,
        lines: &[String],
        mut flags: Flags,
        reset_sources: ResetSources,
        log: LogSink,
    ) -> Result<Vec<String>> {
        let started = Instant::now();
        let mut warnings = Vec::new();
        loop {
            // The last conflict in the output is the nearest to the failure.
            let mut last_conflict = None;
            let result = self.attempt(lines, &flags, started, &mut |line| {
                log(line)?;
                if let Some(conflict) = FlagConflict::in_line(line)
                    && flags.may_cause(conflict)
                {
                    last_conflict = Some((conflict, line.to_owned()));
                    // Even a mere warning about this restarts the build, because debwright's
                    // fortification level may have replaced a higher level.
                    if conflict == FlagConflict::FortifyLevel {
                        bail!(Restart);
                    }
                }
                Ok(())
            });

            let Err(error) = result else { return Ok(warnings) };
            let may_retry = (error.is_command_failure() || error.is::<Restart>())
                && started.elapsed() < self.config.timeout.0;
            let (conflict, line) = match last_conflict {
                Some(found) if may_retry => found,
                _ => return Err(error),
            };

            let dropped = flags.remove_causes_of(conflict).join(" ");
            log(&format!("debwright: starting again without {dropped}"))?;
            if conflict != FlagConflict::FortifyLevel {
                let line = text::line(&redact(&line), 300);
                warnings.push(format!(
                    "built without {dropped}, because the build fails with these flags: {line}; \
                     fix that error, or set the flags in build.env"
                ));
            }
            reset_sources()?;
        }
    }

    /// Runs the lines once, in the time that is left of `build.timeout`.
    fn attempt(
        &self,
        lines: &[String],
        flags: &Flags,
        started: Instant,
        log: LogSink,
    ) -> Result<()> {
        let limit = self.config.timeout.0;
        for line in lines {
            log(&format!("$ {line}"))?;
            let command = Supervised::new(self.shell(line, flags.variables())?, self.stop);
            let remaining = limit.saturating_sub(started.elapsed());
            let outcome = match command.timeout(remaining).stream(&mut *log) {
                Ok(status) if status.success() => continue,
                Ok(status) => process::describe(status),
                Err(error) if error.is::<TimedOut>() => {
                    format!("was ended: the build {} (build.timeout)", TimedOut(limit))
                }
                Err(error) => return Err(error),
            };
            bail!(Diagnostic::command_failed(line, &outcome));
        }
        Ok(())
    }
}

/// Returns the architecture that the build's compiler is named after, or else the host's.
pub fn target_architecture(config: &Build) -> &'static Architecture {
    let environment = configured_environment(config).unwrap_or_default();
    let mut compilers = environment.iter().filter(|(name, _)| name == "CC" || name == "CXX");
    compilers
        .find_map(|(_, value)| Architecture::of_compiler(value))
        .unwrap_or(Architecture::host())
}

/// Reports the `build.packages` that are not installed, for a build on the host. debwright installs
/// packages only into roots.
pub fn missing_packages(config: &Build, sandbox: &Settings) -> Option<Diagnostic> {
    if !sandbox.environment.is_host() || config.packages.is_empty() {
        return None;
    }
    let required: Vec<_> = config.packages.iter().map(|package| package.name()).collect();
    let missing = missing_on_host(&required).join(" ");
    (!missing.is_empty()).then(|| {
        Diagnostic::new("this machine lacks some of build.packages")
            .hint(format!("install them with `sudo apt install {missing}`"))
    })
}

/// Returns the problems that would stop this build before it compiles anything.
pub fn problems(config: &Build, system: BuildSystem, sandbox: &Settings) -> Vec<Diagnostic> {
    let environment = match configured_environment(config) {
        Ok(environment) => environment,
        Err(error) => return vec![Diagnostic::of(&error)],
    };
    let path =
        environment.iter().find(|(name, _)| name == "PATH").map_or(SYSTEM_PATH, |(_, value)| value);
    // Links are not followed. In a root, a link such as /usr/bin/cc dangles when seen from outside.
    let is_installed = |tool: &str| {
        let has_tool = |directory| sandbox.on_host(directory).join(tool).symlink_metadata().is_ok();
        path.split(':').map(Path::new).any(has_tool)
    };
    let hint = match sandbox.environment {
        Environment::Host => "install it",
        Environment::Prebuilt(_) => "add it to the root's packages",
        Environment::Managed(_) => "add its package to build.packages",
    };

    let mut problems = Vec::new();
    for tool in system.tools(config) {
        if !is_installed(tool) {
            let message = format!("the {system} build needs `{tool}`, which is not in {path}");
            problems.push(Diagnostic::new(message).hint(hint));
        }
    }
    problems.extend(native::problem_in_config(config, &environment));
    problems
}

/// Explains why `build.test` cannot run in this environment, if it is set and cannot.
pub fn test_obstacle(config: &Build, sandbox: &Settings) -> Option<Diagnostic> {
    (config.runs_tests() && !sandbox.environment.runs_programs()).then(|| {
        no_emulation().context("build.test cannot run").hint(
            "build this target on an executor of its own architecture, or set build.test = false \
             for it",
        )
    })
}
