//! The gates between packaging and publishing: ABI, install, upgrade and load.

mod abi;
mod gate;
mod inspection;
mod install;
mod load;
mod on_host;
mod probe;
mod relations;
mod request;
mod script;
mod types;
mod unpacked;
mod words;

use std::path::PathBuf;

use anyhow::Result;

use crate::base::error::describe;
use crate::base::stop::Stopped;
use crate::deb::Deb;
use crate::model::{Check, CheckStatus};
use crate::sandbox::Sandbox;
pub use gate::Gate;
use inspection::Inspection;
pub use probe::{preflight, probe};
pub use request::{Accept, Request, Verdict};
use unpacked::Unpacked;
use words::{NO_BASELINE, check};

/// Runs these gates. One that fails is a failed check; an error is a stop or a fault of our own.
pub fn run(request: &Request, wanted: &[Gate], log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let (mut gates, mut skipped) = (Vec::new(), Vec::new());
    for &gate in wanted {
        let nothing_to_compare = Gate::ABI.contains(&gate) && request.baseline.is_empty();
        let obstacle = gate.obstacle(request.settings, request.sandbox);
        match obstacle.or(nothing_to_compare.then_some(NO_BASELINE)) {
            Some(why) => skipped.push(check(gate, CheckStatus::Skipped, why)),
            None => gates.push(gate),
        }
    }
    let mut verdict =
        if gates.is_empty() { Verdict::default() } else { inspect(request, gates, log)? };
    verdict.checks.extend(skipped);
    verdict.checks.sort_by_key(|check| check.name.parse::<Gate>().ok());
    Ok(verdict)
}

fn inspect(request: &Request, gates: Vec<Gate>, log: &mut dyn FnMut(&str)) -> Result<Verdict> {
    let Request { sandbox, scratch, stop, .. } = *request;
    let new = request.packages.iter().map(|package| Deb::open(&package.path));
    let new = Unpacked::new(new.collect::<Result<_>>()?, scratch, "new", stop)?;
    let old = request.baseline.iter().map(|path| Deb::open(path)).collect::<Result<Vec<_>>>();
    let old = old.and_then(|mut debs| {
        debs.retain(|deb| {
            deb.architecture == "all"
                || new.architecture().is_none_or(|ours| ours == deb.architecture)
        });
        Unpacked::new(debs, scratch, "old", stop)
    });
    let old = match old {
        Ok(old) => old,
        Err(error) if error.is::<Stopped>() => return Err(error),
        Err(error) => {
            return Ok(Verdict { checks: vec![unreadable(request, &error)], ..Verdict::default() });
        }
    };
    let host = Sandbox::for_checks(sandbox, scratch, stop)?;
    let inspection = Inspection { request, gates, host, new, old };
    let runs = |gate| inspection.gates.contains(&gate);

    let mut verdict =
        if runs(Gate::Symbols) { abi::gate(&inspection, log)? } else { Verdict::default() };
    verdict.checks.extend(runs(Gate::Depends).then(|| relations::depends(&inspection)));
    verdict.checks.extend(runs(Gate::Files).then(|| relations::files(&inspection)));
    if runs(Gate::Install) {
        verdict.checks.extend(install::test(&inspection, log)?);
    } else if runs(Gate::Load) || runs(Gate::Smoke) {
        verdict.checks.extend(on_host::test(&inspection, log)?);
    }
    // Checks that share their work answer together, also for one that was not asked for.
    verdict.checks.retain(|check| check.name.parse().is_ok_and(runs));
    Ok(verdict)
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
