//! The gates between packaging and publishing: is the ABI kept, do the packages harm no client,
//! and do they install, upgrade, load and serve a build?

mod abi;
mod apt;
mod architectures;
mod conflicts;
mod contents;
mod develop;
mod distribution;
mod external;
mod findings;
mod gate;
mod inspection;
mod install;
mod layer;
mod load;
mod maintainer_scripts;
mod on_host;
mod pool;
mod probe;
mod relations;
mod request;
mod script;
mod smoke;
mod system;
mod types;
mod unpacked;
mod words;

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use debwright_base::error::describe;
use debwright_base::parallel;
use debwright_base::stop::Stopped;
use debwright_deb::{Deb, Needs};
use debwright_model::{Check, CheckStatus};
use debwright_sandbox::Sandbox;

pub use architectures::install_together;
use conflicts::Rivals;
use external::External;
use findings::ByGate;
pub use gate::{Gate, has_glibc};
use inspection::Inspection;
use pool::Pool;
pub use probe::{cannot_test_foreign, preflight, probe};
pub use request::{Accept, Request, Verdict};
use system::System;
use unpacked::Unpacked;
use words::{NO_BASELINE, check};

/// Runs these gates. One that fails is a failed check; an error is a stop or a fault of our own.
pub fn run(request: &Request, wanted: &[Gate], log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let obstacle = |gate: Gate| gate.obstacle(request.settings, request.sandbox);
    // Where ours takes the place of the distribution's library, that is the first baseline.
    let may_have_baseline = !request.baseline.is_empty()
        || (wanted.contains(&Gate::Distribution) && obstacle(Gate::Distribution).is_none());
    let (mut gates, mut settled) = (Vec::new(), Vec::new());
    for &gate in wanted {
        let nothing_to_compare = Gate::ABI.contains(&gate) && !may_have_baseline;
        match obstacle(gate).or(nothing_to_compare.then(|| NO_BASELINE.to_owned())) {
            Some(why) => settled.push(check(gate, CheckStatus::Skipped, why)),
            None => match gate.blocker(request.settings, request.sandbox) {
                Some(why) => settled.push(check(gate, CheckStatus::Failed, why)),
                None => gates.push(gate),
            },
        }
    }
    let printed = Mutex::default();
    let verdict =
        if gates.is_empty() { Ok(Verdict::default()) } else { inspect(request, &gates, &printed) };
    printed.into_inner().unwrap_or_default().iter().for_each(|line: &String| log(line));
    let mut verdict = verdict?;
    verdict.checks.extend(settled);
    verdict.checks.sort_by_key(|check| check.name.parse::<Gate>().ok());
    if !request.settings.run.is_empty() {
        fail_skipped_smoke_tests(&mut verdict.checks);
    }
    Ok(verdict)
}

/// A configured test runs, or the release stops, whatever has kept the test from running.
fn fail_skipped_smoke_tests(checks: &mut [Check]) {
    if checks.iter().any(|check| check.status == CheckStatus::Failed) {
        return;
    }
    for check in checks.iter_mut().filter(|check| check.name == Gate::Smoke.as_str()) {
        if check.status == CheckStatus::Skipped {
            check.status = CheckStatus::Failed;
            check.detail = format!("verify.run did not run: {}", check.detail);
        }
    }
}

fn inspect(request: &Request, gates: &[Gate], log: &Mutex<Vec<String>>) -> Result<Verdict> {
    let Request { sandbox, scratch, stop, .. } = *request;
    let new = request.packages.iter().map(|package| Deb::open(&package.path));
    let new = new.collect::<Result<Vec<_>>>()?;
    let architecture = new.iter().map(|deb| deb.architecture.clone()).find(|it| it != "all");
    let unpack_old = || {
        let debs = request.baseline.iter().map(|path| Deb::open(path));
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
    let needs = &Needs::unpack(&needed, &scratch.join("needs"), stop)?;
    let superseded = pool::superseded(request);
    for release in [&mut new, &mut old] {
        release.learn_folders_of(needs);
        release.superseded = superseded.clone();
        let packages = release.packages.iter().map(|package| &package.deb);
        release.external = External::of(packages.chain(needs.packages()), sandbox);
    }
    let (new, old) = (&new, &old);
    let pool = &match gates.iter().all(|gate| Gate::ABI.contains(gate)) {
        true => Pool::default(),
        false => Pool::fetch(request, new, old)?,
    };
    let host = &Sandbox::for_checks(sandbox, scratch, stop)?;
    let system = &System::read(sandbox, &pool.packages, request.needs);
    let rivals = &match gates.contains(&Gate::Distribution) {
        true => Rivals::find(request, system, new)?,
        false => Rivals::default(),
    };
    let inspection = Inspection { request, gates, host, new, old, system, pool, rivals, log };

    let compare = || inspection.runs(Gate::Symbols).then(|| abi::gate(&inspection)).transpose();
    let (verdict, found) = parallel::both(compare, || as_a_client(&inspection));
    let (mut verdict, mut found) = (verdict?.unwrap_or_default(), found?);
    if request.is_baseline_released {
        excuse_known_faults(&inspection, &mut found)?;
    }
    verdict.checks.extend(found.into_iter().map(|(gate, found)| found.into_check(gate)));
    // Checks that share their work answer together, also for one that was not asked for.
    verdict.checks.retain(|check| check.name.parse().is_ok_and(|gate| inspection.runs(gate)));
    Ok(verdict)
}

/// All checks but those of the ABI.
fn as_a_client(inspection: &Inspection) -> Result<ByGate> {
    let runs = |gate| inspection.runs(gate);
    let mut found =
        match (install::GATES.into_iter().any(runs), inspection.request.sandbox.is_on_host()) {
            (false, _) => ByGate::new(),
            (true, false) => install::test(inspection)?,
            (true, true) => on_host::test(inspection)?,
        };
    found.extend(runs(Gate::Depends).then(|| (Gate::Depends, relations::depends(inspection))));
    found.extend(runs(Gate::Files).then(|| (Gate::Files, relations::files(inspection))));
    found.extend(
        runs(Gate::Distribution).then(|| (Gate::Distribution, distribution::gate(inspection))),
    );
    if runs(Gate::Contents) {
        let mut findings = contents::gate(inspection)?;
        findings.add(maintainer_scripts::check_syntax(inspection)?);
        found.insert(Gate::Contents, findings);
    }
    Ok(found)
}

/// Repeats the checks that have failed on the channel's release.
fn excuse_known_faults(inspection: &Inspection, found: &mut ByGate) -> Result<()> {
    // The loader's faults after an upgrade are those of a fresh install, unless the upgrade made them.
    let source = |gate| if gate == Gate::Upgrade { Gate::Load } else { gate };
    let failed = found.iter().filter(|(_, found)| found.may_be_excused());
    let gates: &Vec<Gate> = &failed.map(|(gate, _)| source(*gate)).collect();
    let Some(version) = inspection.old.version().filter(|_| !gates.is_empty()) else {
        return Ok(());
    };
    let (new, old, log) = (inspection.old, &Unpacked::default(), &Mutex::default());
    let pool = &inspection.pool.for_old();
    let earlier = as_a_client(&Inspection { gates, new, old, pool, log, ..*inspection })?;
    for (gate, found) in found {
        earlier.get(&source(*gate)).inspect(|earlier| found.excuse(earlier, version));
    }
    Ok(())
}

fn unreadable(request: &Request, error: &anyhow::Error) -> Check {
    let is_configured =
        |path: &PathBuf| request.settings.baseline.iter().any(|own| **own == **path);
    let advice = match request.baseline.iter().any(is_configured) {
        true => "correct verify.baseline",
        false => "`debwright repo verify` checks the repository",
    };
    let detail = format!("cannot compare with the earlier release: {}; {advice}", describe(error));
    Check::new("baseline", CheckStatus::Failed, detail)
}
