//! Tries a build, short of compiling the project.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use debwright_base::error::{ErrorExt, describe};
use debwright_base::secret::redact;
use debwright_base::{fs, text};
use debwright_deb::system::{Database, Provider, advice_for_unowned};
use debwright_model::{Check, CheckStatus};
use debwright_payload::elf::{Elf, Symbols};
use debwright_payload::toolkit;
use debwright_payload::tree::{directory_of, normalise};

use crate::build::sample::{self, Language, Sample};
use crate::build::{self, BuildDirs, BuildSystem, Flags, Install};
use crate::inputs::Inputs;
use crate::stages::Job;

const NO_TARGET: &str = "the Makefile has no `install` target";
const INSTALL_ADVICE: &str =
    "add one that copies into $(DESTDIR), or say how to build and install with build.run";

const TAIL_LINES: usize = 30;

/// Fails on a Makefile that has nothing to install with.
pub fn ensure_install_target(job: &Job, supply: &dyn Inputs) -> Result<()> {
    supply.check_out(&job.directories)?;
    let request = job.build_request()?;
    let lacks_target = request.system == BuildSystem::Make
        && Install::of(&request, &Flags::of(&request)?)? == Install::NoTarget;
    ensure!(!lacks_target, "{NO_TARGET}; {INSTALL_ADVICE}");
    Ok(())
}

/// The checks `build`, `configure`, `external`, `cache` and `flags`.
pub(super) fn checks(job: &Job, supply: &dyn Inputs) -> Result<Vec<Check>> {
    let afresh = || supply.check_out(&job.directories);
    afresh()?;
    let request = job.build_request()?;
    let flags = Flags::of(&request)?;
    let from_distribution = flags.from_distribution;
    let mut checks = vec![compile(job)?, configure(&afresh, &request, flags.clone())?];
    checks.extend(unowned_libraries(job, &request, &flags)?);
    checks.push(request.check_cache()?);
    if !from_distribution {
        checks.push(Check::new("flags", CheckStatus::Warned, build::NO_BUILDFLAGS));
    }
    fs::remove_tree(&job.directories.work)?;
    Ok(checks)
}

/// Builds a sample in each of the source's languages.
fn compile(job: &Job) -> Result<Check> {
    let languages = Language::all_in(&job.directories.source);
    let request = build::Request {
        directories: BuildDirs::under(&job.sandbox.work().join("sample"), false),
        ..job.build_request()?
    };
    let (system, args) = (request.system, &request.config.args);
    if let Some(arg) = sample::own_toolchain(args) {
        let why = format!("no sample can use the toolchain that {arg} picks");
        return Ok(Check::new("build", CheckStatus::Skipped, why));
    }
    if languages.is_empty() {
        return Ok(Check::new("build", CheckStatus::Skipped, "the source has no C or C++ file"));
    }
    let tool =
        if system == BuildSystem::Custom { "the compiler".into() } else { system.to_string() };
    let (directories, mut failures) =
        (BuildDirs::under(&job.directories.work.join("sample"), false), vec![]);
    for &language in &languages {
        let sample = Sample::new(system, language, args);
        let afresh = || {
            directories
                .reset()
                .and_then(|()| sample.write(&request.config.dir_in(&directories.source)))
        };
        afresh()?;
        let flags = Flags::of(&request)?;
        if let Some(why) = failure(&request, &sample.lines, flags, &afresh)? {
            failures.push(format!("{tool} cannot build a few lines of {language}: {why}"));
        }
    }
    let names = languages.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ");
    Ok(if failures.is_empty() {
        Check::new("build", CheckStatus::Passed, format!("{tool} built a few lines of {names}"))
    } else if failures.len() == languages.len() && system != BuildSystem::Custom {
        Check::new("build", CheckStatus::Failed, failures.remove(0))
    } else {
        // Those files may be tests that are never built, and `run` may bring its own compiler.
        Check::new("build", CheckStatus::Warned, failures.remove(0))
    })
}

/// Runs as much of the project's own build as comes before compiling.
fn configure(
    afresh: &dyn Fn() -> Result<()>,
    request: &build::Request,
    flags: Flags,
) -> Result<Check> {
    let whole = "`debwright build` tries the whole build";
    let (status, detail) = match request.system {
        BuildSystem::Custom => (CheckStatus::Skipped, format!("build.run was not run; {whole}")),
        BuildSystem::Make => match Install::of(request, &flags)? {
            Install::NoTarget => (CheckStatus::Failed, format!("{NO_TARGET}; {INSTALL_ADVICE}")),
            Install::NoCommand => (
                CheckStatus::Failed,
                format!("the Makefile's `install` target runs no command; {INSTALL_ADVICE}"),
            ),
            Install::Unclear => (
                CheckStatus::Warned,
                format!("in a dry run, `make install` names nothing under $(DESTDIR); {whole}"),
            ),
            Install::IntoDestdir => (
                CheckStatus::Passed,
                "in a dry run, `make install` installs under $(DESTDIR)".to_owned(),
            ),
        },
        system => {
            let lines = request.lines(&flags, afresh)?.configure;
            match failure(request, &lines, flags, afresh)? {
                Some(why) => (CheckStatus::Failed, why),
                None => (CheckStatus::Passed, format!("{system} configured the source")),
            }
        }
    };
    Ok(Check::new("configure", status, detail))
}

/// A failed check for each library that the configured project links, and that neither a package nor
/// `package.external` accounts for.
fn unowned_libraries(job: &Job, request: &build::Request, flags: &Flags) -> Result<Vec<Check>> {
    let sandbox = &job.description.gates.sandbox;
    let Ok(database) = Database::open(sandbox.environment.build_root()) else {
        return Ok(Vec::new());
    };
    let architecture =
        sandbox.target.architecture().unwrap_or_else(|| build::target(request.config));
    let mut unowned = BTreeMap::new();
    for candidates in request.linked_libraries(flags, architecture)? {
        let read = |path: &PathBuf| Elf::read_with(&sandbox.on_host(path), Symbols::None).ok()?;
        let Some((path, elf)) = candidates.iter().find_map(|path| Some((path, read(path)?))) else {
            continue;
        };
        let Some(soname) = elf.soname else { continue };
        let directory = normalise(directory_of(path));
        // A stub's package is a part of the toolchain, and has no library for clients.
        let runpath = if toolkit::is_stub(path) { Vec::new() } else { vec![directory] };
        let is_provided = job.tables.package.is_external(&soname)
            || job.needs.owner(Path::new(&soname)).is_some()
            || matches!(database.provider(&soname, &runpath, architecture), Provider::Package(_));
        if !is_provided {
            unowned.insert(soname, path.clone());
        }
    }
    let check = |(soname, path): (String, PathBuf)| {
        // The project may stage a copy of any other library, which only the whole build shows.
        let is_driver = toolkit::is_stub(&path)
            || toolkit::DRIVER_LIBRARIES.iter().any(|(_, known)| *known == soname);
        let status = if is_driver { CheckStatus::Failed } else { CheckStatus::Warned };
        let condition = if is_driver { "" } else { " unless the build installs a copy" };
        let detail = format!(
            "the build links {soname} ({}), which no package provides, so a release will fail{condition}. {}",
            path.display(),
            advice_for_unowned(&soname)
        );
        Check::new("external", status, detail)
    };
    Ok(unowned.into_iter().map(check).collect())
}

/// Runs the lines, and says how they failed, with the end of their output.
fn failure(
    request: &build::Request,
    lines: &[String],
    flags: Flags,
    afresh: &dyn Fn() -> Result<()>,
) -> Result<Option<String>> {
    let mut tail = VecDeque::new();
    let ran = request.run_lines(lines, flags, afresh, &mut |line| {
        tail.push_back(text::as_shown(line));
        tail.drain(..tail.len().saturating_sub(TAIL_LINES));
        Ok(())
    });
    request.stop.check()?;
    let Err(error) = ran else { return Ok(None) };
    let mut text = describe(&error);
    tail.retain(|line| error.is_command_failure() && !line.is_empty() && !line.starts_with("$ "));
    for line in tail {
        text += &format!("\n  {}", text::cut(&redact(&line), 1000));
    }
    Ok(Some(text))
}
