//! Finds out which gates can run on a machine, before a release depends on them.

use std::path::Path;

use anyhow::{Result, bail};
use debwright_base::error::Diagnostic;
use debwright_base::stop::Stop;
use debwright_deb::{PackageFile, installer};
use debwright_model::config::verify::Verify;
use debwright_model::{Check, CheckStatus, ProjectName};
use debwright_sandbox::{Sandbox, Settings, root};

use super::findings::{ByGate, skip_all};
use super::gate::Unmet;
use super::inspection::Inspection;
use super::script::Script;
use super::wording::sanitized_check;
use super::{GATES, INSTALL};

/// Returns the problems that would fail a release and are quick to find: a missing root, or an
/// unreadable baseline file.
pub fn preflight(settings: &Verify, sandbox: &Settings) -> Vec<Diagnostic> {
    let mut problems = Vec::new();
    if let Err(error) = root::check(sandbox) {
        problems.push(Diagnostic::of(&error));
    }
    problems.extend(baseline_problems(settings, &sandbox.project));
    problems
}

fn baseline_problems(settings: &Verify, project: &ProjectName) -> impl Iterator<Item = Diagnostic> {
    let errors = settings.baseline.iter().filter_map(|path| PackageFile::open(path).err());
    errors.map(move |error| {
        Diagnostic::of(&error).hint(format!("correct or remove project.{project}.verify.baseline"))
    })
}

/// Explains that packages for another architecture can be tested only in managed roots. Returns
/// `None` if the config does not ask for any test, because the release can then go ahead.
pub fn cannot_test_foreign(settings: &Verify, mismatch: &str) -> Option<Diagnostic> {
    if !settings.install && settings.run.is_empty() {
        return None;
    }
    Some(Diagnostic::new(format!("{mismatch}, so the packages cannot be tested here")).hint(
        "list that architecture in a distribution of `distributions`, or set \
         verify.install = false and remove verify.run",
    ))
}

/// Returns the findings of `gates` for packages of another architecture. The first gate that was
/// requested fails, and the others are skipped.
pub(super) fn findings_for_foreign_packages(
    inspection: &Inspection,
    gates: &[&'static str],
    mismatch: &str,
) -> ByGate {
    let mut by_gate = skip_all(gates, mismatch);
    if let Some(first) = gates.iter().find(|gate| inspection.runs(gate))
        && let Some(findings) = by_gate.get_mut(first)
        && let Some(problem) = cannot_test_foreign(inspection.request.settings, mismatch)
    {
        findings.fail(problem);
    }
    by_gate
}

/// Returns a check for the sandbox and for each gate, without running the gates.
///
/// "Passed" means that the gate will run. "Skipped" means that it cannot run, for the given reason.
/// "Failed" means that a release would fail.
pub fn probe(settings: &Verify, sandbox: &Settings, work: &Path, stop: &Stop) -> Vec<Check> {
    let build_sandbox = Sandbox::for_build(sandbox, work, stop);
    let mut checks = vec![sandbox_check(sandbox, &build_sandbox)];
    for problem in baseline_problems(settings, &sandbox.project) {
        checks.push(Check::new("baseline", CheckStatus::Failed, problem));
    }

    let is_root_unusable = !sandbox.environment.is_host() && build_sandbox.is_err();
    for gate in GATES {
        let (status, detail) = match gate.unmet_requirement(settings, sandbox) {
            Some(Unmet::Skip(reason)) => (CheckStatus::Skipped, reason.into()),
            _ if is_root_unusable && !gate.is_abi() => {
                (CheckStatus::Skipped, "the root cannot be used".into())
            }
            Some(Unmet::Fail(problem)) => (CheckStatus::Failed, problem),
            None if gate.name == INSTALL
                && let Err(error) = test_package_manager(settings, sandbox, stop) =>
            {
                (CheckStatus::Failed, Diagnostic::of(&error))
            }
            None => (CheckStatus::Passed, gate.purpose.into()),
        };
        checks.push(sanitized_check(gate.name, status, detail));
    }
    checks
}

/// Reports whether builds are isolated.
fn sandbox_check(settings: &Settings, sandbox: &Result<Sandbox>) -> Check {
    let environment = &settings.environment;
    let (status, detail): (_, Diagnostic) = match sandbox.as_ref().map(Sandbox::unisolated_reason) {
        Ok(None) if environment.is_host() => (CheckStatus::Passed, "builds are isolated".into()),
        Ok(None) => {
            let root = environment.build_root().display();
            (CheckStatus::Passed, format!("builds are isolated, in {root}").into())
        }
        Ok(Some(reason)) => {
            (CheckStatus::Skipped, format!("builds run without isolation: {reason}").into())
        }
        Err(error) => (CheckStatus::Failed, Diagnostic::of(error)),
    };
    Check::new("sandbox", status, detail)
}

/// Fails unless the package manager works in a throw-away copy of the root.
fn test_package_manager(settings: &Verify, sandbox: &Settings, stop: &Stop) -> Result<()> {
    let directory = tempfile::Builder::new().prefix("debwright-").tempdir()?;
    let scratch = directory.path();
    let root = Sandbox::for_checks(sandbox, scratch, stop)?.in_root(
        sandbox,
        sandbox.environment.client_root().unwrap_or(sandbox.environment.build_root()),
        &scratch.join("root"),
        stop,
    )?;

    let mut script = Script::default();
    let step = script.add_step(installer::SELF_TEST);
    if let Some(failure) = script.run(&root, settings, stop)?.failure(step) {
        bail!(
            Diagnostic::new(format!("apt cannot work in the root: a test run {failure}"))
                .hint("recreate the root with `debwright root create`")
        );
    }
    Ok(())
}
