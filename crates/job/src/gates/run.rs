//! Runs gates on a release's packages.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::parallel;
use debwright_base::stop::{Stop, Stopped};
use debwright_deb::{PackageFile, UnpackedDependencies};
use debwright_model::{Check, CheckStatus};
use debwright_sandbox::Sandbox;
use itertools::Itertools;

use super::conflicts::Conflicts;
use super::external::ExternalLibraries;
use super::findings::ByGate;
use super::gate::{Gate, Method, Severity, Unmet};
use super::inspection::Inspection;
use super::pool::{self, Pool};
use super::request::{Request, Verdict};
use super::system::System;
use super::unpacked::{DEPENDENCIES_TREE, Unpacked};
use super::wording::sanitized_check;
use super::{DISTRIBUTION, GATES, LOAD, SYMBOLS, UPGRADE, abi, install, on_host};

/// Runs the gates with these names. A fault in the packages is a failed check. An error means that
/// the run was stopped, or that debwright itself has failed.
pub(crate) fn run(
    request: &Request,
    names: &[String],
    log: &mut dyn FnMut(&str),
) -> Result<Verdict> {
    let requested: Vec<_> =
        GATES.iter().filter(|gate| names.iter().any(|name| name == gate.name)).collect();
    let unmet = |gate: &Gate| gate.unmet_requirement(request.settings, request.sandbox);

    let mut runnable = Vec::new();
    let mut not_run = Vec::new();
    for gate in requested {
        match unmet(gate) {
            Some(Unmet::Skip(reason)) => {
                not_run.push(sanitized_check(gate.name, CheckStatus::Skipped, reason));
            }
            Some(Unmet::Fail(problem)) => {
                not_run.push(sanitized_check(gate.name, CheckStatus::Failed, problem));
            }
            None => runnable.push(gate),
        }
    }

    let output = Mutex::default();
    let verdict = if runnable.is_empty() {
        Ok(Verdict::default())
    } else {
        inspect(request, &runnable, &output)
    };
    for line in output.into_inner().unwrap_or_default() {
        log(&line);
    }

    let mut verdict = verdict?;
    verdict.checks.extend(not_run);
    super::sort(&mut verdict.checks);
    fail_skipped_gates(&runnable, &mut verdict.checks);
    Ok(verdict)
}

/// Fails each gate with [`Severity::Required`] that was skipped, because a release must not go
/// without such a gate. This is unnecessary if another check has already stopped the release.
fn fail_skipped_gates(gates: &[&Gate], checks: &mut [Check]) {
    if checks.iter().any(|check| check.status == CheckStatus::Failed) {
        return;
    }
    for check in checks {
        let must_run =
            gates.iter().any(|gate| gate.name == check.name && gate.severity == Severity::Required);
        if must_run && check.status == CheckStatus::Skipped {
            check.status = CheckStatus::Failed;
            check.detail =
                format!("this gate is required, but could not test everything: {}", check.detail);
        }
    }
}

/// Unpacks the release, its baseline and its dependencies, and then runs the gates on them.
fn inspect(request: &Request, gates: &[&Gate], log: &Mutex<Vec<String>>) -> Result<Verdict> {
    let Request { sandbox, scratch, stop, baseline, .. } = *request;
    let new_files: Vec<_> =
        request.packages.iter().map(|package| PackageFile::open(&package.path)).try_collect()?;
    let architecture = new_files
        .iter()
        .map(|file| file.architecture.clone())
        .find(|architecture| architecture != "all");
    let (old, new) = parallel::both(
        || unpack_baseline(baseline, architecture.as_deref(), scratch, stop),
        || Unpacked::new(new_files, scratch, "new", stop),
    );
    let mut new = new?;
    let mut old = match old {
        Ok(old) => old,
        Err(error) if error.is::<Stopped>() => return Err(error),
        Err(error) => {
            let checks = vec![unreadable_baseline(request, &error)];
            return Ok(Verdict { checks, ..Verdict::default() });
        }
    };

    let dependencies = UnpackedDependencies::unpack(
        &request.dependency_files(),
        &scratch.join(DEPENDENCIES_TREE),
        stop,
    )?;
    for release in [&mut new, &mut old] {
        add_surroundings(release, request, &dependencies);
    }

    // Without a root, the tests need the dependencies in the release's tree. They join it only now,
    // so that the release's file lists do not include them.
    if sandbox.environment.is_host() && gates.iter().any(|gate| gate.is_install_test()) {
        UnpackedDependencies::unpack(&request.dependency_files(), &scratch.join(&new.tree), stop)?;
    }

    let pool = if gates.iter().all(|gate| gate.is_abi()) {
        Pool::default()
    } else {
        Pool::fetch(request, &new, &old)?
    };
    let host = Sandbox::for_checks(sandbox, scratch, stop)?;
    let system = System::read(sandbox, &pool.packages, request.dependencies);
    let conflicts = if gates.iter().any(|gate| gate.name == DISTRIBUTION) {
        Conflicts::find(request, &system, &new)?
    } else {
        Conflicts::default()
    };
    let inspection = Inspection {
        request,
        gates,
        host: &host,
        new: &new,
        old: &old,
        system: &system,
        pool: &pool,
        conflicts: &conflicts,
        log,
    };
    run_all(&inspection, &dependencies)
}

/// Tells a release about the packages and libraries that it expects beside it.
fn add_surroundings(
    release: &mut Unpacked,
    request: &Request,
    dependencies: &UnpackedDependencies,
) {
    release.add_dependencies(dependencies);
    release.superseded = pool::superseded(request);
    let files = release.packages.iter().map(|package| &package.file);
    release.external = ExternalLibraries::of(files.chain(dependencies.packages()), request.sandbox);
}

/// Unpacks those of the baseline's packages that can be installed on `architecture`.
fn unpack_baseline(
    paths: &[PathBuf],
    architecture: Option<&str>,
    scratch: &Path,
    stop: &Stop,
) -> Result<Unpacked> {
    let mut files: Vec<_> = paths.iter().map(|path| PackageFile::open(path)).try_collect()?;
    if let Some(architecture) = architecture {
        files.retain(|file| file.architecture == "all" || file.architecture == architecture);
    }
    Unpacked::new(files, scratch, "old", stop)
}

/// Runs the ABI comparison and the other gates in parallel, and combines their results.
fn run_all(inspection: &Inspection, dependencies: &UnpackedDependencies) -> Result<Verdict> {
    let compare_abi = || {
        if inspection.runs(SYMBOLS) { abi::gate(inspection) } else { Ok(Verdict::default()) }
    };
    let (verdict, by_gate) = parallel::both(compare_abi, || run_non_abi_gates(inspection));
    let mut verdict = verdict?;
    let mut by_gate = by_gate?;
    if inspection.request.is_baseline_released {
        downgrade_known_faults(inspection, dependencies, &mut by_gate)?;
    }

    for gate in inspection.gates.iter().filter(|gate| gate.severity == Severity::Required) {
        if let Some(findings) = by_gate.get_mut(gate.name) {
            findings.let_gaps_outrank_warnings();
        }
    }

    verdict.checks.extend(by_gate.into_iter().map(|(gate, findings)| findings.into_check(gate)));
    // Gates that share their work report together, even if only some of them were requested.
    verdict.checks.retain(|check| inspection.runs(&check.name));
    Ok(verdict)
}

/// Runs the gates that test the packages as a client would use them: all except the ABI gates.
fn run_non_abi_gates(inspection: &Inspection) -> Result<ByGate> {
    let mut by_gate = if !inspection.gates.iter().any(|gate| gate.is_install_test()) {
        ByGate::new()
    } else if inspection.request.sandbox.environment.is_host() {
        on_host::test(inspection)?
    } else {
        install::test(inspection)?
    };
    for gate in inspection.gates {
        if let Method::Function(function) = gate.method {
            by_gate.insert(gate.name, function(inspection)?);
        }
    }
    Ok(by_gate)
}

/// Repeats the failed gates on the channel's release, and turns the faults that it has too into
/// warnings.
fn downgrade_known_faults(
    inspection: &Inspection,
    dependencies: &UnpackedDependencies,
    by_gate: &mut ByGate,
) -> Result<()> {
    // The baseline has nothing to upgrade from, so compare `upgrade` faults with its `load` faults.
    let gate_to_repeat = |gate: &'static str| if gate == UPGRADE { LOAD } else { gate };
    let gates: Vec<_> = by_gate
        .iter()
        .filter(|(_, findings)| findings.has_keyed_faults())
        .filter_map(|(name, _)| super::find(gate_to_repeat(name)))
        .filter(|gate| gate.severity == Severity::ErrorIfNew)
        .collect();
    if gates.is_empty() {
        return Ok(());
    }
    let Some(version) = inspection.old.version() else { return Ok(()) };

    // The baseline also has older releases, if they last shipped one of the new package names. A
    // fault of those has been fixed since, so it must not excuse the same fault now.
    let release_version = version.without_epoch();
    let (current, older): (Vec<_>, Vec<_>) = inspection
        .old
        .packages
        .iter()
        .partition(|package| package.file.version.without_epoch() == release_version);
    let mut current_alone = None;
    if !older.is_empty() {
        let Request { scratch, stop, .. } = *inspection.request;
        let files = current.iter().map(|package| PackageFile::open(package.file.path()));
        let release = Unpacked::new(files.try_collect()?, scratch, "current", stop)?;
        add_surroundings(current_alone.insert(release), inspection.request, dependencies);
    }

    let baseline_findings = run_non_abi_gates(&Inspection {
        gates: &gates,
        new: current_alone.as_ref().unwrap_or(inspection.old),
        old: &Unpacked::default(),
        pool: &inspection.pool.for_baseline(),
        log: &Mutex::default(),
        ..*inspection
    })?;
    for (gate, findings) in by_gate {
        if let Some(earlier) = baseline_findings.get(&gate_to_repeat(gate)) {
            findings.downgrade_known_faults(earlier, version);
        }
    }
    Ok(())
}

/// Returns the failed check that reports a baseline which cannot be unpacked.
fn unreadable_baseline(request: &Request, error: &anyhow::Error) -> Check {
    let is_configured =
        |path: &PathBuf| request.settings.baseline.iter().any(|configured| **configured == **path);
    let hint = if request.baseline.iter().any(is_configured) {
        "correct verify.baseline"
    } else {
        "run `debwright repo verify` to check the repository"
    };
    let problem = Diagnostic::of(error).context("cannot compare with the earlier release");
    Check::new("baseline", CheckStatus::Failed, problem.hint(hint))
}
