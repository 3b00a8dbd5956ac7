//! Runs gates on a release's packages.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use debwright_base::error::{Diagnostic, describe};
use debwright_base::parallel;
use debwright_base::stop::Stopped;
use debwright_deb::{PackageFile, UnpackedDependencies};
use debwright_model::{Check, CheckStatus};
use debwright_sandbox::Sandbox;

use super::conflicts::Conflicts;
use super::external::External;
use super::findings::ByGate;
use super::gate::{Gate, Method, Severity, Unmet};
use super::inspection::Inspection;
use super::pool::{self, Pool};
use super::request::{Request, Verdict};
use super::system::System;
use super::unpacked::Unpacked;
use super::words::{NO_BASELINE, check};
use super::{DISTRIBUTION, GATES, LOAD, SYMBOLS, UPGRADE, abi, install, on_host};

/// Runs the gates with these names. A fault in the packages is a failed check. An error means that
/// the run was stopped, or that debwright itself has failed.
pub fn run(request: &Request, names: &[String], log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let wanted: Vec<_> =
        GATES.iter().filter(|gate| names.iter().any(|name| name == gate.name)).collect();
    let unmet = |gate: &Gate| gate.unmet_requirement(request.settings, request.sandbox);
    // If the release replaces the distribution's library, that library is its first baseline.
    let may_have_baseline = !request.baseline.is_empty()
        || wanted.iter().any(|gate| gate.name == DISTRIBUTION && unmet(gate).is_none());
    let mut runnable = Vec::new();
    let mut not_run = Vec::new();
    for gate in wanted {
        match unmet(gate) {
            Some(Unmet::Skip(reason)) => {
                not_run.push(check(gate.name, CheckStatus::Skipped, reason));
            }
            Some(Unmet::Fail(problem)) => {
                not_run.push(check(gate.name, CheckStatus::Failed, problem));
            }
            None if gate.is_abi() && !may_have_baseline => {
                not_run.push(check(gate.name, CheckStatus::Skipped, NO_BASELINE));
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

/// A gate with [`Severity::Error`] runs or the release stops, whatever has kept the gate from running.
fn fail_skipped_gates(gates: &[&Gate], checks: &mut [Check]) {
    if checks.iter().any(|check| check.status == CheckStatus::Failed) {
        return;
    }
    for check in checks {
        let must_run =
            gates.iter().any(|gate| gate.name == check.name && gate.severity == Severity::Error);
        if must_run && check.status == CheckStatus::Skipped {
            check.status = CheckStatus::Failed;
            check.detail = format!("the configured test did not run: {}", check.detail);
        }
    }
}

fn inspect(request: &Request, gates: &[&Gate], log: &Mutex<Vec<String>>) -> Result<Verdict> {
    let Request { sandbox, scratch, stop, .. } = *request;
    let new = request.packages.iter().map(|package| PackageFile::open(&package.path));
    let new = new.collect::<Result<Vec<_>>>()?;
    let architecture = new.iter().map(|deb| deb.architecture.clone()).find(|it| it != "all");
    let unpack_old = || {
        let debs = request.baseline.iter().map(|path| PackageFile::open(path));
        let mut debs = debs.collect::<Result<Vec<_>>>()?;
        debs.retain(|deb| {
            deb.architecture == "all"
                || architecture.as_ref().is_none_or(|ours| *ours == deb.architecture)
        });
        Unpacked::new(debs, scratch, "old", stop)
    };
    let (old, new) = parallel::both(unpack_old, || Unpacked::new(new, scratch, "new", stop));
    let mut new = new?;
    let mut old = match old {
        Ok(old) => old,
        Err(error) if error.is::<Stopped>() => return Err(error),
        Err(error) => {
            return Ok(Verdict { checks: vec![unreadable(request, &error)], ..Verdict::default() });
        }
    };
    let needed = Vec::from_iter(request.needs.iter().map(|package| package.path.clone()));
    let needs = &UnpackedDependencies::unpack(&needed, &scratch.join("needs"), stop)?;
    let superseded = pool::superseded(request);
    for release in [&mut new, &mut old] {
        release.learn_directories_of(needs);
        release.superseded = superseded.clone();
        let packages = release.packages.iter().map(|package| &package.deb);
        release.external = External::of(packages.chain(needs.packages()), sandbox);
    }
    let (new, old) = (&new, &old);
    let pool = &if gates.iter().all(|gate| gate.is_abi()) {
        Pool::default()
    } else {
        Pool::fetch(request, new, old)?
    };
    let host = &Sandbox::for_checks(sandbox, scratch, stop)?;
    let system = &System::read(sandbox, &pool.packages, request.needs);
    let rivals = &if gates.iter().any(|gate| gate.name == DISTRIBUTION) {
        Conflicts::find(request, system, new)?
    } else {
        Conflicts::default()
    };
    let inspection = Inspection { request, gates, host, new, old, system, pool, rivals, log };

    let compare = || inspection.runs(SYMBOLS).then(|| abi::gate(&inspection)).transpose();
    let (verdict, found) = parallel::both(compare, || as_a_client(&inspection));
    let (mut verdict, mut found) = (verdict?.unwrap_or_default(), found?);
    if request.is_baseline_released {
        excuse_known_faults(&inspection, &mut found)?;
    }
    verdict.checks.extend(found.into_iter().map(|(gate, found)| found.into_check(gate)));
    // Checks that share their work answer together, also for one that was not asked for.
    verdict.checks.retain(|check| inspection.runs(&check.name));
    Ok(verdict)
}

/// All checks but those of the ABI.
fn as_a_client(inspection: &Inspection) -> Result<ByGate> {
    let mut found = if !inspection.gates.iter().any(|gate| gate.is_install_test()) {
        ByGate::new()
    } else if inspection.request.sandbox.environment.is_host() {
        on_host::test(inspection)?
    } else {
        install::test(inspection)?
    };
    for gate in inspection.gates {
        if let Method::Function(function) = gate.method {
            found.insert(gate.name, function(inspection)?);
        }
    }
    Ok(found)
}

/// Repeats the checks that have failed on the channel's release.
fn excuse_known_faults(inspection: &Inspection, found: &mut ByGate) -> Result<()> {
    // The loader's faults after an upgrade are those of a fresh install, unless the upgrade made them.
    let source = |gate: &'static str| if gate == UPGRADE { LOAD } else { gate };
    let failed = found.iter().filter(|(_, found)| found.may_be_excused());
    let failed = failed.filter_map(|(name, _)| super::find(source(name)));
    let gates: &Vec<_> = &failed.filter(|gate| gate.severity == Severity::ErrorIfNew).collect();
    let Some(version) = inspection.old.version().filter(|_| !gates.is_empty()) else {
        return Ok(());
    };
    let (new, old, log) = (inspection.old, &Unpacked::default(), &Mutex::default());
    let pool = &inspection.pool.for_old();
    let earlier = as_a_client(&Inspection { gates, new, old, pool, log, ..*inspection })?;
    for (gate, found) in found {
        earlier.get(&source(gate)).inspect(|earlier| found.excuse(earlier, version));
    }
    Ok(())
}

fn unreadable(request: &Request, error: &anyhow::Error) -> Check {
    let is_configured =
        |path: &PathBuf| request.settings.baseline.iter().any(|own| **own == **path);
    let advice = if request.baseline.iter().any(is_configured) {
        "correct verify.baseline"
    } else {
        "`debwright repo verify` checks the repository"
    };
    let detail =
        Diagnostic::new(format!("cannot compare with the earlier release: {}", describe(error)))
            .hint(advice);
    Check::new("baseline", CheckStatus::Failed, detail)
}
