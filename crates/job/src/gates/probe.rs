//! What this machine can do for a project, found out before a release needs it.

use std::path::Path;

use anyhow::{Result, bail};
use debwright_base::error::describe;
use debwright_base::stop::Stop;
use debwright_deb::Deb;
use debwright_model::config::verify::Verify;
use debwright_model::{Check, CheckStatus, ProjectName};
use debwright_sandbox::Sandbox;

use super::findings::{ByGate, skip_all};
use super::gate::Gate;
use super::inspection::Inspection;
use super::script::Script;
use super::words::check;

/// What would fail the release and is quick to see: a missing root or baseline file.
pub fn preflight(settings: &Verify, sandbox: &debwright_sandbox::Settings) -> Vec<String> {
    let root = debwright_sandbox::root::check(sandbox).err().map(|error| describe(&error));
    root.into_iter().chain(baseline_problems(settings, &sandbox.project)).collect()
}

fn baseline_problems(settings: &Verify, project: &ProjectName) -> impl Iterator<Item = String> {
    let errors = settings.baseline.iter().filter_map(|path| Deb::open(path).err());
    errors.map(move |error| {
        format!("{}; correct or remove project.{project}.verify.baseline", describe(&error))
    })
}

/// Packages for another architecture can be tested only in a distribution's roots. Returns why that
/// stops a release without `distributions`, unless the config asks for no test.
pub fn cannot_test_foreign(settings: &Verify, mismatch: &str) -> Option<String> {
    (settings.install || !settings.run.is_empty()).then(|| {
        format!(
            "{mismatch}, so the packages cannot be tested here. List that architecture in a distribution of `distributions`, or set verify.install = false and remove verify.run"
        )
    })
}

/// The result of `gates` for such packages: the first one that was to run fails.
pub(super) fn foreign_packages(inspection: &Inspection, gates: &[Gate], mismatch: &str) -> ByGate {
    let mut found = skip_all(gates, mismatch);
    let first = found.iter_mut().find(|(gate, _)| inspection.runs(**gate));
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
    let (status, detail) = match (started.as_ref().map(Sandbox::missing), sandbox.is_on_host()) {
        (Ok(None), false) => (
            CheckStatus::Passed,
            format!("builds are isolated, in {}", sandbox.system_folder().display()),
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
    for &gate in Gate::ALL {
        let no_root = !sandbox.is_on_host() && started.is_err() && !Gate::ABI.contains(&gate);
        let obstacle = gate
            .obstacle(settings, sandbox)
            .or(no_root.then(|| "the root cannot be used".to_owned()));
        checks.push(if let Some(why) = obstacle {
            check(gate, CheckStatus::Skipped, why)
        } else if let Some(why) = gate.blocker(settings, sandbox) {
            check(gate, CheckStatus::Failed, why)
        } else if gate == Gate::Install
            && let Err(error) = try_root(settings, sandbox, stop)
        {
            check(gate, CheckStatus::Failed, describe(&error))
        } else {
            check(gate, CheckStatus::Passed, gate.purpose())
        });
    }
    checks
}

fn try_root(settings: &Verify, sandbox: &debwright_sandbox::Settings, stop: &Stop) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("debwright-").tempdir()?;
    let scratch = folder.path();
    let root = Sandbox::for_checks(sandbox, scratch, stop)?.in_root(
        sandbox,
        sandbox.client_folder().unwrap_or(sandbox.system_folder()),
        &scratch.join("root"),
        stop,
    )?;
    let mut script = Script::default();
    let id = script.step("apt-get --version >/dev/null; touch /var/lib/dpkg/status /usr/lib/probe");
    match script.run(&root, settings, stop)?.failure(id) {
        Some(why) => bail!(
            "apt cannot work in the root; make it afresh with `debwright root create`. The trial {why}"
        ),
        None => Ok(()),
    }
}
