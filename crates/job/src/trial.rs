//! Tests a project's build setup without compiling the project, mainly for `debwright check`.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, ErrorExt};
use debwright_base::secret::redact;
use debwright_base::{fs, text};
use debwright_deb::system::{Database, Provider, hint_for_unowned};
use debwright_model::{Check, CheckStatus};
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::toolkit;
use debwright_payload::tree::{directory_of, normalise};
use itertools::Itertools;

use crate::build::sample::{self, Language, Sample};
use crate::build::{self, BuildDirs, BuildSystem, Flags, InstallBehavior, ResetSources};
use crate::inputs::Inputs;
use crate::stages::Job;

const NO_INSTALL_TARGET: &str = "the Makefile has no `install` target";
const INSTALL_HINT: &str = "write an `install` target that copies the files into $(DESTDIR), or \
    put the commands that build and install the project into build.run";
const FULL_BUILD_HINT: &str = "run `debwright build` to test the whole build";

const BUILD_DEPENDS_HINT: &str = "install the Build-Depends with `sudo apt build-dep ./` in a \
    clone, or set `distributions` to have debwright install them";

/// How many of a failed command's last lines a check quotes.
const TAIL_LINES: usize = 30;

/// Fails if the project's Makefile has no `install` target, or if its Build-Depends are not met.
pub fn ensure_build_can_start(job: &Job, inputs: &dyn Inputs) -> Result<()> {
    let reset_sources = || job.check_out(inputs);
    reset_sources()?;
    let request = job.build_request()?;
    if request.system == BuildSystem::Debian {
        let flags = Flags::of(&request)?;
        let lines = request.lines(&flags, &reset_sources)?.configure;
        if let Some(problem) = run_and_explain(&request, &lines, flags, &reset_sources)? {
            bail!(problem.hint(BUILD_DEPENDS_HINT));
        }
    }
    if request.system == BuildSystem::Make
        && InstallBehavior::of(&request, &Flags::of(&request)?)? == InstallBehavior::NoTarget
    {
        bail!(Diagnostic::new(NO_INSTALL_TARGET).hint(INSTALL_HINT));
    }
    Ok(())
}

/// Returns the checks `build`, `configure`, `external`, `cache` and `flags`.
pub(super) fn checks(job: &Job, inputs: &dyn Inputs) -> Result<Vec<Check>> {
    let reset_sources = || job.check_out(inputs);
    reset_sources()?;
    let request = job.build_request()?;
    let flags = Flags::of(&request)?;

    let mut checks = vec![build_samples(job)?, configure(&request, flags.clone(), &reset_sources)?];
    checks.extend(unowned_libraries(job, &request, &flags)?);
    checks.push(request.check_cache()?);
    if !flags.from_distribution {
        checks.push(Check::new("flags", CheckStatus::Warned, build::missing_buildflags()));
    }
    fs::remove_tree(&job.directories.work)?;
    Ok(checks)
}

/// Builds a sample library in each of the project's languages.
fn build_samples(job: &Job) -> Result<Check> {
    let languages = Language::all_in(&job.directories.source);
    let request = build::Request {
        directories: BuildDirs::under(&job.sandbox.work().join("sample")),
        ..job.build_request()?
    };
    let system = match request.system {
        BuildSystem::Debian => {
            return Ok(Check::new("build", CheckStatus::Skipped, "debian/rules chooses the tools"));
        }
        BuildSystem::CPack => BuildSystem::CMake,
        system => system,
    };
    let args = &request.config.args;
    if let Some(arg) = sample::custom_toolchain_argument(args) {
        let reason = format!("a sample cannot use the toolchain that {arg} selects");
        return Ok(Check::new("build", CheckStatus::Skipped, reason));
    }
    if languages.is_empty() {
        return Ok(Check::new("build", CheckStatus::Skipped, "the source has no C or C++ file"));
    }

    let tool =
        if system == BuildSystem::Custom { "the compiler".into() } else { system.to_string() };
    let directories = BuildDirs::under(&job.directories.work.join("sample"));
    let mut failures = Vec::new();
    for &language in &languages {
        let sample = Sample::new(system, language, args);
        let reset_sources = || {
            directories.reset()?;
            sample.write(&request.config.dir_in(&directories.source))
        };
        reset_sources()?;
        let flags = Flags::of(&request)?;
        if let Some(cause) = run_and_explain(&request, &sample.lines, flags, &reset_sources)? {
            failures
                .push(cause.context(format!("{tool} cannot build a test program in {language}")));
        }
    }

    if failures.is_empty() {
        let detail = format!("{tool} built a test program in {}", languages.iter().join(" and "));
        return Ok(Check::new("build", CheckStatus::Passed, detail));
    }
    // The files in one language may be tests that are never built, and `build.run` may use a
    // compiler of its own. In those cases the real build can still succeed.
    let is_conclusive = failures.len() == languages.len() && system != BuildSystem::Custom;
    let status = if is_conclusive { CheckStatus::Failed } else { CheckStatus::Warned };
    Ok(Check::new("build", status, failures.remove(0)))
}

/// Runs the part of the project's own build that comes before compiling.
fn configure(request: &build::Request, flags: Flags, reset_sources: ResetSources) -> Result<Check> {
    let (status, detail) = match request.system {
        BuildSystem::Custom => {
            (CheckStatus::Skipped, Diagnostic::new("build.run was not run").hint(FULL_BUILD_HINT))
        }
        BuildSystem::Make => assess_install_target(InstallBehavior::of(request, &flags)?),
        system => {
            let lines = request.lines(&flags, reset_sources)?.configure;
            match run_and_explain(request, &lines, flags, reset_sources)? {
                Some(problem) if system == BuildSystem::Debian => {
                    (CheckStatus::Failed, problem.hint(BUILD_DEPENDS_HINT))
                }
                Some(problem) => (CheckStatus::Failed, problem),
                None if system == BuildSystem::Debian => {
                    (CheckStatus::Passed, "the Build-Depends are installed".into())
                }
                None => (CheckStatus::Passed, format!("{system} configured the source").into()),
            }
        }
    };
    Ok(Check::new("configure", status, detail))
}

fn assess_install_target(behavior: InstallBehavior) -> (CheckStatus, Diagnostic) {
    match behavior {
        InstallBehavior::NoTarget => {
            (CheckStatus::Failed, Diagnostic::new(NO_INSTALL_TARGET).hint(INSTALL_HINT))
        }
        InstallBehavior::NoCommand => (
            CheckStatus::Failed,
            Diagnostic::new("the Makefile's `install` target runs no command").hint(INSTALL_HINT),
        ),
        InstallBehavior::Unclear => (
            CheckStatus::Warned,
            Diagnostic::new("in a dry run, `make install` names nothing under $(DESTDIR)")
                .hint(FULL_BUILD_HINT),
        ),
        InstallBehavior::IntoDestdir => {
            (CheckStatus::Passed, "in a dry run, `make install` installs under $(DESTDIR)".into())
        }
    }
}

/// Returns a check for each library that the configured project links, and that neither a package
/// nor `package.external` accounts for.
fn unowned_libraries(job: &Job, request: &build::Request, flags: &Flags) -> Result<Vec<Check>> {
    let sandbox = &job.spec.verify.sandbox;
    let Ok(database) = Database::open(sandbox.environment.build_root()) else {
        return Ok(Vec::new());
    };
    let architecture =
        sandbox.target.architecture().unwrap_or_else(|| build::target_architecture(request.config));
    let read = |path: &PathBuf| Elf::read_with(&sandbox.on_host(path), Symbols::None).ok()?;

    let mut unowned = BTreeMap::new();
    for candidates in request.linked_libraries(flags, architecture)? {
        let Some((path, elf)) = candidates.iter().find_map(|path| Some((path, read(path)?))) else {
            continue;
        };
        let Some(soname) = elf.soname else { continue };
        let directory = normalise(directory_of(path));
        // A stub's package is a part of the toolchain, and has no library for clients.
        let runpath = if toolkit::is_stub(path) { Vec::new() } else { vec![directory] };
        let is_provided = job.tables.package.is_external(&soname)
            || job.dependencies.owner_by_suffix(Path::new(&soname)).is_some()
            || matches!(database.provider(&soname, &runpath, architecture), Provider::Package(_));
        if !is_provided {
            unowned.insert(soname, path.clone());
        }
    }
    Ok(unowned.iter().map(|(soname, path)| unowned_library_check(soname, path)).collect())
}

fn unowned_library_check(soname: &str, path: &Path) -> Check {
    let is_driver = toolkit::is_stub(path)
        || toolkit::DRIVER_LIBRARIES.iter().any(|(_, known)| *known == soname);
    // The project may install a copy of any library but a driver's. Only a full build shows that.
    let (status, condition) = if is_driver {
        (CheckStatus::Failed, "")
    } else {
        (CheckStatus::Warned, " unless the build installs a copy")
    };
    let message = format!(
        "the build links {soname} ({}), which no package provides, so a release will \
         fail{condition}",
        path.display()
    );
    Check::new("external", status, Diagnostic::new(message).hint(hint_for_unowned(soname)))
}

/// Runs shell lines of a build. If they fail, returns the cause and the end of their output.
fn run_and_explain(
    request: &build::Request,
    lines: &[String],
    flags: Flags,
    reset_sources: ResetSources,
) -> Result<Option<Diagnostic>> {
    let mut tail = VecDeque::new();
    let result = request.run_lines(lines, flags, reset_sources, &mut |line| {
        tail.push_back(text::as_displayed(line));
        if tail.len() > TAIL_LINES {
            tail.pop_front();
        }
        Ok(())
    });
    request.stop.check()?;
    let Err(error) = result else { return Ok(None) };

    let mut problem = Diagnostic::of(&error);
    if error.is_command_failure() {
        for line in tail.iter().filter(|line| !line.is_empty() && !line.starts_with("$ ")) {
            problem.message += &format!("\n  {}", text::cut(&redact(line), 1000));
        }
    }
    Ok(Some(problem))
}
