//! Builds a checkout into a staging tree, in a fixed environment.

mod arguments;
mod cache;
mod cache_key;
mod cross;
mod flags;
mod helpers;
mod lines;
mod links;
mod makefile;
mod native;
mod request;
pub mod sample;
mod script;
mod search;
mod system;
pub mod toolchain;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::process::{self, SYSTEM_PATH, Supervised, TimedOut};
use debwright_base::text;
use debwright_model::Architecture;
use debwright_model::config::build::Build;
use debwright_sandbox::Environment;

use cache_key::SystemDigests;
use flags::Clash;
pub use flags::{Flags, NO_BUILDFLAGS};
use helpers::Helpers;
use lines::{Lines, Survey};
pub use makefile::Install;
use makefile::Makefile;
pub use request::{BuildDirs, Cache, Request, configured_environment, set_environment};
use script::Script;
pub use search::Search;
pub use system::BuildSystem;
use system::Configure;

/// Takes each line of a build's output.
pub type Output<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Ends a build that is to start again with other flags.
#[derive(Debug, thiserror::Error)]
#[error("the build starts again")]
struct Restart;

impl Request<'_> {
    /// Installs the helper scripts, and turns the compile cache on if it can work. Returns a warning
    /// if it cannot.
    pub fn prepare(&mut self, digests: &SystemDigests) -> Result<Option<String>> {
        Helpers::of(self.sandbox).reset()?;
        self.watch_for_native_code()?;
        self.use_cache(digests)
    }

    /// The whole build, and its warnings. `afresh` empties the directories and checks the source out
    /// again. The error names the failed command, and the log has its output.
    pub fn run(
        &self,
        flags: Flags,
        afresh: &dyn Fn() -> Result<()>,
        log: Output,
    ) -> Result<Vec<String>> {
        if !flags.from_distribution {
            log(&format!("debwright: {NO_BUILDFLAGS}"))?;
        }
        let mut lines = self.lines(&flags, afresh)?;
        // Counting costs a process, which a `build.run` that never calls ccache is spared.
        let has_entries = self.sandbox.cache_on_host().join("ccache").exists()
            || self.config.env.keys().any(|name| name.as_str() == "CCACHE_DIR");
        if self.cache.is_on && (self.system != BuildSystem::Custom || has_entries) {
            lines.configure.push(cache::START_COUNTING.to_owned());
        }
        self.run_lines(&[lines.configure, lines.compile].concat(), flags, afresh, log)
    }

    /// The build's shell lines, fitted to a Makefile or a `configure` that keeps to no standard.
    pub fn lines(&self, flags: &Flags, afresh: &dyn Fn() -> Result<()>) -> Result<Lines> {
        let mut survey = Survey { cross: self.target.foreign(), ..Survey::default() };
        if self.system == BuildSystem::Make {
            survey.makefile = Makefile::survey(self, flags)?;
            afresh()?;
        } else if self.system == BuildSystem::Autotools(Configure::Committed) {
            survey.script = Script::survey(self, flags)?;
            afresh()?;
        }
        let mut lines = self.system.lines(&self.config.args, &self.config.run, &survey);
        if self.config.test
            && let Some(test) = self.system.test_line(&self.config.args, &survey)
        {
            // Before the last, which installs.
            lines.compile.insert(lines.compile.len() - 1, test);
        }
        Ok(lines)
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
                |error: &anyhow::Error| error.is_command_failure() || error.is::<Restart>();
            let in_time = started.elapsed() < self.config.timeout.0;
            let Some((clash, line)) =
                sign.filter(|_| in_time && result.as_ref().is_err_and(failed))
            else {
                return result.map(|()| warnings);
            };
            let dropped = flags.give_way(clash).join(" ");
            log(&format!("debwright: starting again without {dropped}"))?;
            if clash != Clash::OwnFortify {
                let line = text::line(&debwright_base::secret::redact(&line), 300);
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
            let job = Supervised::new(self.shell(line, flags.variables())?, self.stop);
            let how = match job.timeout(limit.saturating_sub(started.elapsed())).stream(&mut *log) {
                Ok(status) if status.success() => continue,
                Ok(status) => process::describe(status),
                Err(error) if error.is::<TimedOut>() => {
                    format!("was ended: the build {} (build.timeout)", TimedOut(limit))
                }
                Err(error) => return Err(error),
            };
            bail!(Diagnostic::command_failed(line, &how));
        }
        Ok(())
    }
}

/// The architecture that the build's compiler is named after, or else this machine's.
pub fn target(config: &Build) -> &'static Architecture {
    let environment = configured_environment(config).unwrap_or_default();
    let mut compilers = environment.iter().filter(|(name, _)| name == "CC" || name == "CXX");
    compilers
        .find_map(|(_, value)| Architecture::of_compiler(value))
        .unwrap_or(Architecture::host())
}

/// A build in no root has only what its machine has.
pub fn missing_packages(
    config: &Build,
    sandbox: &debwright_sandbox::Settings,
) -> Option<Diagnostic> {
    if !sandbox.environment.is_host() || config.packages.is_empty() {
        return None;
    }
    let wanted = Vec::from_iter(config.packages.iter().map(|it| it.name()));
    let missing = debwright_deb::system::missing_here(&wanted).join(" ");
    (!missing.is_empty()).then(|| {
        Diagnostic::new("this machine lacks some of build.packages")
            .hint(format!("install them with `sudo apt install {missing}`"))
    })
}

/// What would stop this build before it compiles anything.
pub fn problems(
    config: &Build,
    system: BuildSystem,
    sandbox: &debwright_sandbox::Settings,
) -> Vec<Diagnostic> {
    let environment = match configured_environment(config) {
        Ok(environment) => environment,
        Err(error) => return vec![Diagnostic::of(&error)],
    };
    let path =
        environment.iter().find(|(name, _)| name == "PATH").map_or(SYSTEM_PATH, |(_, value)| value);
    // In a root, a link such as /usr/bin/cc leads nowhere when seen from outside.
    let installed = |tool: &str| {
        let has_tool = |directory| sandbox.on_host(directory).join(tool).symlink_metadata().is_ok();
        path.split(':').map(Path::new).any(has_tool)
    };
    let place = match sandbox.environment {
        Environment::Host => "install it",
        Environment::Prebuilt(_) => "add it to the root's packages",
        Environment::Managed(_) => "add its package to build.packages",
    };
    let missing = system.tools(config).into_iter().filter(|tool| !installed(tool));
    missing
        .map(|tool| {
            Diagnostic::new(format!("the {system} build needs `{tool}`, which is not in {path}"))
                .hint(place)
        })
        .chain(native::problem_in(config, &environment).map(Diagnostic::new))
        .collect()
}

/// Why `build.test` cannot run on this machine.
pub fn test_obstacle(config: &Build, sandbox: &debwright_sandbox::Settings) -> Option<Diagnostic> {
    (config.test && !sandbox.environment.runs_programs()).then(|| {
        Diagnostic::new(format!("build.test cannot run: {}", debwright_sandbox::no_emulation())).hint("build this target on an executor of its own architecture, or set build.test = false for it")
    })
}
