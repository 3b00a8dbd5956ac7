//! The part of the `distribution` gate that finds what a client of the distribution's packages
//! would lose by upgrading to the release.

use std::collections::BTreeSet;

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::join_truncated;
use debwright_deb::{RemovedDependant, Takeover, installer};
use debwright_model::version::Version;
use debwright_payload::parts::Part;
use itertools::Itertools;

use super::conflicts::ConflictingPackage;
use super::distribution::dropped_sonames;
use super::findings::Findings;
use super::inspection::Inspection;
use super::system::Universe;
use super::wording::installed_path;

const ALLOW_HINT: &str = "to accept a loss, add its name or path to verify.allow_losses";

/// Reports the lost Provides, libraries, tools, services, rules and dependent packages.
pub(crate) fn check(inspection: &Inspection, findings: &mut Findings) -> Result<()> {
    let Inspection { new: release, request, pool, .. } = *inspection;
    let mut successors = BTreeSet::new();
    let mut replaced = BTreeSet::new();
    for old in &inspection.conflicts.packages {
        let is_upgraded =
            |name: &str, version: &Version| name == old.name() && old.info.version < *version;
        let mut packages = release.packages.iter().map(|package| package.file.info());
        let upgrade = packages.clone().position(|new| is_upgraded(&new.name, &new.version));
        let stand_in = packages
            .position(|new| new.excludes(&old.info) && new.names().any(|name| name == old.name()));
        if let Some(successor) = upgrade.or(stand_in) {
            check_contents(inspection, old, successor, findings);
            successors.insert(release.packages[successor].name().to_owned());
            replaced.extend(old.info.names().map(String::from));
        }
    }
    if replaced.is_empty() {
        return Ok(());
    }

    let is_needed = |name: &str| request.dependencies.iter().any(|package| package.name == name);
    let needed = pool.packages.iter().filter(|package| is_needed(package.name()));
    let packages = release.packages.iter().chain(needed).map(|package| &package.file);
    let takeover = Takeover {
        index: installer::index_for_simulation(packages)?,
        successors,
        replaced,
        allowed: request.settings.allow_losses.clone(),
    };
    for RemovedDependant { name, dependency } in request.archive.removed_dependants(&takeover)? {
        let problem = Diagnostic::new(format!(
            "installing the release would remove the distribution's {name}, which needs \
             {dependency}"
        ));
        let hint = "ship that package too, or give your packages other names and another prefix";
        findings.fail_if_new(format!("removes {name}"), problem.hint(hint).hint(ALLOW_HINT));
    }
    Ok(())
}

/// Reports what `old` has, and what neither its successor nor the successor's dependencies have.
fn check_contents(
    inspection: &Inspection,
    old: &ConflictingPackage,
    successor: usize,
    findings: &mut Findings,
) {
    let release = inspection.new;
    let allowed = &inspection.request.settings.allow_losses;
    let universe = Universe::new(release, inspection.system);
    let closure = universe.closure(successor);
    let installed = closure.iter().filter_map(|index| release.packages.get(*index));
    let mut kept: BTreeSet<_> =
        installed.flat_map(|package| &package.paths).filter_map(|path| Part::of(path)).collect();
    // The ABI gates and `check_dropped_libraries` deal with these.
    let dropped = dropped_sonames(inspection, old);
    let dropped_files =
        old.paths.iter().filter(|path| dropped.iter().any(|name| path.ends_with(name)));
    kept.extend(dropped_files.filter_map(|path| Part::of(path)));

    // dpkg leaves the files in /etc where they are.
    let lost_files = (old.paths.iter().filter(|path| !path.starts_with("etc")))
        .filter_map(|path| Some((Part::of(path)?, installed_path(path))))
        .filter(|(part, path)| {
            !kept.contains(part) && !allowed.matches(path) && !allowed.matches(&path[1..])
        })
        .map(|(_, path)| path);
    let is_provided = |name: &str| {
        release.packages.iter().flat_map(|package| package.file.names()).any(|new| new == name)
    };
    let lost_names = old.info.names().filter(|name| !is_provided(name) && !allowed.matches(name));
    let lost = lost_files.chain(lost_names.map(|name| format!("Provides: {name}"))).collect_vec();
    if lost.is_empty() || allowed.matches(old.name()) {
        return;
    }
    let problem = Diagnostic::new(format!(
        "a client that has the distribution's {} would lose {} by upgrading to {}",
        old.title(),
        join_truncated(&lost, ", "),
        release.packages[successor].name()
    ));
    let problem = problem.hint("make the build install what is missing").hint(ALLOW_HINT);
    findings.fail_if_new(format!("loses {}", lost.join(" ")), problem);
}
