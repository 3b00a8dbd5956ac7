//! What this machine can do for a project, found out before a release needs it.

use std::path::Path;

use anyhow::{Result, bail};
use debwright_base::error::{Diagnostic, describe};
use debwright_base::stop::Stop;
use debwright_deb::{PackageFile, installer};
use debwright_model::config::verify::Verify;
use debwright_model::{Check, CheckStatus, ProjectName};
use debwright_sandbox::Sandbox;

use super::findings::{ByGate, skip_all};
use super::gate::Unmet;
use super::inspection::Inspection;
use super::script::Script;
use super::words::check;
use super::{GATES, INSTALL};

/// What would fail the release and is quick to see: a missing root or baseline file.
pub fn preflight(settings: &Verify, sandbox: &debwright_sandbox::Settings) -> Vec<Diagnostic> {
    let root = debwright_sandbox::root::check(sandbox).err().map(|error| Diagnostic::of(&error));
    root.into_iter().chain(baseline_problems(settings, &sandbox.project)).collect()
}

fn baseline_problems(settings: &Verify, project: &ProjectName) -> impl Iterator<Item = Diagnostic> {
    let errors = settings.baseline.iter().filter_map(|path| PackageFile::open(path).err());
    errors.map(move |error| {
        Diagnostic::of(&error).hint(format!("correct or remove project.{project}.verify.baseline"))
    })
}

/// Packages for another architecture can be tested only in a distribution's roots. Returns why that
/// stops a release without `distributions`, unless the config asks for no test.
pub fn cannot_test_foreign(settings: &Verify, mismatch: &str) -> Option<Diagnostic> {
    (settings.install || !settings.run.is_empty()).then(|| {
        Diagnostic::new(format!("{mismatch}, so the packages cannot be tested here")).hint("list that architecture in a distribution of `distributions`, or set verify.install = false and remove verify.run")
    })
}

/// The result of `gates` for such packages: the first one that was to run fails.
pub(super) fn foreign_packages(
    inspection: &Inspection,
    gates: &[&'static str],
    mismatch: &str,
) -> ByGate {
    let mut found = skip_all(gates, mismatch);
    let first = found.iter_mut().find(|(gate, _)| inspection.runs(gate));
    if let Some(((_, findings), problem)) =
        first.zip(cannot_test_foreign(inspection.request.settings, mismatch))
    {
        findings.stop(problem);
    }
    found
}

/// Passed: the check will run. Skipped: it cannot, and why. Failed: the release would fail.
pub fn probe(
    settings: &Verify,
    sandbox: &debwright_sandbox::Settings,
    work: &Path,
    stop: &Stop,
) -> Vec<Check> {
    let started = Sandbox::for_build(sandbox, work, stop);
    let (status, detail) =
        match (started.as_ref().map(Sandbox::missing), sandbox.environment.is_host()) {
            (Ok(None), false) => (
                CheckStatus::Passed,
                format!("builds are isolated, in {}", sandbox.environment.build_root().display()),
            ),
            (Ok(None), true) => (CheckStatus::Passed, "builds are isolated".to_owned()),
            (Ok(Some(why)), _) => {
                (CheckStatus::Skipped, format!("builds run without isolation: {why}"))
            }
            (Err(error), _) => (CheckStatus::Failed, describe(error)),
        };
    let mut checks = vec![Check::new("sandbox", status, detail)];
    let problems = baseline_problems(settings, &sandbox.project);
    checks.extend(problems.map(|why| Check::new("baseline", CheckStatus::Failed, why)));
    for gate in GATES {
        let lacks_root = !sandbox.environment.is_host() && started.is_err() && !gate.is_abi();
        let (status, detail) = match gate.unmet_requirement(settings, sandbox) {
            Some(Unmet::Skip(reason)) => (CheckStatus::Skipped, reason.into()),
            _ if lacks_root => (CheckStatus::Skipped, "the root cannot be used".into()),
            Some(Unmet::Fail(problem)) => (CheckStatus::Failed, problem),
            None if gate.name == INSTALL
                && let Err(error) = try_root(settings, sandbox, stop) =>
            {
                (CheckStatus::Failed, Diagnostic::of(&error))
            }
            None => (CheckStatus::Passed, gate.purpose.into()),
        };
        checks.push(check(gate.name, status, detail));
    }
    checks
}

fn try_root(settings: &Verify, sandbox: &debwright_sandbox::Settings, stop: &Stop) -> Result<()> {
    let directory = tempfile::Builder::new().prefix("debwright-").tempdir()?;
    let scratch = directory.path();
    let root = Sandbox::for_checks(sandbox, scratch, stop)?.in_root(
        sandbox,
        sandbox.environment.client_root().unwrap_or(sandbox.environment.build_root()),
        &scratch.join("root"),
        stop,
    )?;
    let mut script = Script::default();
    let id = script.step(installer::SELF_TEST);
    match script.run(&root, settings, stop)?.failure(id) {
        Some(why) => bail!(
            "apt cannot work in the root; make it afresh with `debwright root create`. The trial {why}"
        ),
        None => Ok(()),
    }
}
