//! The install test: real apt and dpkg in throw-away overlays of a root. A named target starts
//! from its bare root, and has its build layer for what needs a compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use debwright_base::parallel;
use debwright_base::text::join_truncated;
use debwright_deb::{installer, system};
use debwright_payload::layout::unaliased;
use debwright_payload::tree::normalise;

use super::develop::Develop;
use super::findings::{ByGate, Findings, skip_all};
use super::inspection::Inspection;
use super::load::Load;
use super::probe::foreign_packages;
use super::request::Request;
use super::script::{Run, Script, StepId};
use super::system::{Universe, users_among};
use super::unpacked::Unpacked;
use super::words::{NO_BASELINE, shown};
use super::{DEVELOP, GATES, INSTALL, LOAD, PURGE, SMOKE, UPGRADE, installing, layer};

/// Each overlay's changes are held in memory.
const AT_ONCE: usize = 4;
const ALL: &dyn Fn(usize) -> bool = &|_| true;

/// A command that lists every file and link, except in the work directory and the system's records.
fn snapshot() -> String {
    let changing = ["/run", "/var/log", "/var/cache", "/var/lib/systemd"];
    let skipped = [&changing[..], &installer::STATE_DIRECTORIES].concat().join(" -o -path ");
    format!(
        r#"{{ find / -xdev \( -path "$PWD" -o -path {skipped} \) -prune -o -type l -printf '%p -> %l\n' \
-o ! -type d ! -path '/etc/*-' ! -path /etc/.pwd.lock -print 2>/dev/null || :; }} | sort"#
    )
}
const DEAD_LINKER_ENTRIES: &str = r#"ldconfig -p | sed -n 's/^\t\([^ ]*\) .* => /\1 /p' |
  while read -r name file; do [ -e "$file" ] || echo "the linker entry $name => $file"; done"#;

/// What happens in one overlay.
enum Scenario {
    Fresh,
    Upgrade,
    Smoke,
    /// Each of these packages needs just those of the second set.
    Alone(Vec<usize>, BTreeSet<usize>),
    /// Likewise, in the build layer.
    Develop(Vec<usize>, BTreeSet<usize>),
    /// For a target whose programs cannot be started.
    LoadInLayer,
}

#[derive(Default)]
struct Outcome {
    found: ByGate,
    /// The lines of [`snapshot`] that the root did not have, if the packages got installed.
    added: Option<BTreeSet<String>>,
}

pub fn test(inspection: &Inspection) -> Result<ByGate> {
    let gates: Vec<_> =
        GATES.iter().filter(|gate| gate.is_install_test()).map(|gate| gate.name).collect();
    if let Some(why) = inspection.system.foreign(inspection.new) {
        return Ok(foreign_packages(inspection, &gates, &why));
    }
    if inspection.pool.unresolved.is_some() {
        return Ok(skip_all(&gates, "the packages' Depends cannot be met"));
    }
    for release in [inspection.new, inspection.old] {
        release.offer_debs()?;
    }
    // The rest is switched off, or has run on another machine.
    if gates.iter().all(|&gate| gate == SMOKE || !inspection.runs(gate)) {
        return Ok(Scenario::Smoke.run(inspection, 0)?.found);
    }
    let installs = inspection.request.sandbox.environment.runs_programs();
    let mut scenarios = if installs {
        vec![Scenario::Fresh, Scenario::Upgrade]
    } else {
        vec![Scenario::LoadInLayer]
    };
    // What is published has been through these already.
    if !inspection.request.is_published {
        scenarios.extend(subsets(inspection));
    }
    scenarios.extend(inspection.runs(SMOKE).then_some(Scenario::Smoke));
    let scenarios = Vec::from_iter(scenarios.into_iter().enumerate());
    // What fails a fresh install fails the rest too, and saying it once is enough.
    let is_hopeless = AtomicBool::new(false);
    let mut outcomes = parallel::map(&scenarios, AT_ONCE, |(number, scenario)| {
        if is_hopeless.load(Ordering::Relaxed) {
            return Ok(Outcome::default());
        }
        let outcome = scenario.run(inspection, *number)?;
        if matches!(scenario, Scenario::Fresh) && outcome.added.is_none() {
            is_hopeless.store(true, Ordering::Relaxed);
        }
        Ok(outcome)
    })?;
    if is_hopeless.into_inner() {
        let mut found = skip_all(&gates, "the packages do not install");
        found.extend(outcomes[0].found.remove_entry(INSTALL));
        return Ok(found);
    }
    let mut found = ByGate::new();
    if let (Some(fresh), Some(upgraded)) =
        (&outcomes[0].added, outcomes.get(1).and_then(|it| it.added.as_ref()))
    {
        found.insert(UPGRADE, differences(inspection, fresh, upgraded));
    }
    for (gate, more) in outcomes.into_iter().flat_map(|outcome| outcome.found) {
        found.entry(gate).or_default().add(more);
    }
    found.entry(DEVELOP).or_insert_with(Develop::nothing);
    Ok(found)
}

/// One scenario for each set of our packages that some package brings with it.
fn subsets(inspection: &Inspection) -> Vec<Scenario> {
    let (packages, universe) =
        (&inspection.new.packages, Universe::new(inspection.new, inspection.system));
    let real = || (0..packages.len()).filter(|index| !packages[*index].is_debug());
    let mut sets: BTreeMap<BTreeSet<usize>, Vec<usize>> = BTreeMap::new();
    for index in real() {
        let ours = universe.closure(index).into_iter().filter(|other| *other < packages.len());
        sets.entry(ours.collect()).or_default().push(index);
    }
    let (sandbox, mut scenarios) = (inspection.request.sandbox, Vec::new());
    for (set, roots) in sets {
        let develops = Develop::has_work(inspection, &|it| roots.contains(&it));
        if develops && sandbox.environment.is_managed() {
            scenarios.push(Scenario::Develop(roots.clone(), set.clone()));
        }
        // The whole set is installed anyway.
        let is_new = set.len() < real().count() || (develops && !sandbox.environment.is_managed());
        if is_new && sandbox.environment.runs_programs() {
            scenarios.push(Scenario::Alone(roots, set));
        }
    }
    scenarios
}

impl Scenario {
    fn run(&self, inspection: &Inspection, number: usize) -> Result<Outcome> {
        let Request { sandbox, scratch, stop, .. } = *inspection.request;
        let spare = scratch.join(format!("root-{}-{number}", inspection.new.tree.display()));
        let root = match self {
            Self::Fresh | Self::Upgrade | Self::Alone(..) => sandbox.environment.client_root(),
            Self::Smoke | Self::Develop(..) | Self::LoadInLayer => None,
        };
        let root = root.unwrap_or(sandbox.environment.build_root());
        let only = |found: ByGate| Outcome { found, added: None };
        let run = |script: &Script| {
            let mut place = inspection.host.in_root(sandbox, root, &spare, stop)?;
            if matches!(self, Self::Smoke) {
                place = place.for_smoke_tests(inspection.request.settings)?;
            }
            let transcript = inspection.run(script, &place);
            debwright_base::fs::remove_tree(&spare)?;
            transcript
        };
        match self {
            Self::Fresh => fresh(inspection, &run),
            Self::Upgrade => upgrade(inspection, &run),
            Self::Smoke => layer::smoke(inspection, &run).map(only),
            Self::Develop(roots, set) => layer::develop(inspection, (roots, set), &run).map(only),
            Self::LoadInLayer => layer::load(inspection, &run).map(only),
            Self::Alone(roots, set) => alone(inspection, (roots, set), &run),
        }
    }
}

/// The lines that note what the root holds once it has what the packages need of the distribution.
fn note_what_is_there(release: &Unpacked, needs: &[&str]) -> String {
    let mut needs = needs.to_vec();
    needs.dedup();
    let satisfy: String = needs.into_iter().map(installer::satisfy).collect();
    let upgrade = installer::replace_from_pool(&release.superseded);
    format!("{upgrade}{satisfy}ldconfig; {} >/tmp/before", snapshot())
}

fn list_added(script: &mut Script) -> StepId {
    script.listing(&format!("{} | comm -13 /tmp/before -", snapshot()))
}

fn fresh(inspection: &Inspection, run: Run) -> Result<Outcome> {
    let release = inspection.new;
    let names: Vec<_> = release.packages.iter().map(|package| package.deb.name.as_str()).collect();
    let mut script = Script::default();
    let before = note_what_is_there(release, &[&inspection.pool.new_needs]);
    let installed = script.required(&format!("{before}\n{}", installing::install(release, ALL)));
    let load = Load::add(&mut script, release, Path::new("/"), ALL);
    let added = inspection.old.version().map(|_| list_added(&mut script));
    let needed = needed_by_others(inspection);
    let purge = (needed.is_none() && inspection.runs(PURGE)).then(|| {
        let purged = script.required(&installer::purge(&names));
        (
            purged,
            script.step(&format!("{} | comm -13 /tmp/before -\n{DEAD_LINKER_ENTRIES}", snapshot())),
        )
    });
    let transcript = run(&script)?;

    let (mut install, mut purging, mut outcome) =
        (Findings::default(), Findings::default(), Outcome::default());
    match installing::failure(&transcript, installed, "the packages do not install") {
        Some(problem) => install.stop(problem),
        None => {
            outcome.added =
                Some(added.into_iter().flat_map(|id| transcript.output(id)).cloned().collect());
        }
    }
    install.facts.push(format!("apt installs {}", names.join(", ")));
    purging.gaps.extend(needed);
    if let Some((purged, left)) = purge {
        let files = join_truncated(&Vec::from_iter(transcript.output(left).cloned()), ", ");
        if let Some(problem) =
            installing::failure(&transcript, purged, "the packages cannot be purged")
        {
            purging.stop(problem);
        } else if let Some(why) = transcript.failure(left) {
            purging.stop(format!("the search for leftovers {why}"));
        } else if files.is_empty() {
            purging.facts.push("no file and no linker entry is left".to_owned());
        } else {
            let text = format!(
                "purging leaves {files}; have a postrm script remove what the other scripts make"
            );
            purging.fault(files, text);
        }
    }
    let load = load.findings(&transcript, "installed");
    outcome.found.extend([(INSTALL, install), (LOAD, load), (PURGE, purging)]);
    Ok(outcome)
}

/// Purging what has replaced a part of the root would take its users along, apt itself perhaps.
fn needed_by_others(inspection: &Inspection) -> Option<String> {
    let Inspection { new: release, request, pool, .. } = *inspection;
    let mut installed = system::installed(request.sandbox.environment.client_root()?);
    installed.extend(pool.packages.iter().map(|package| package.deb.info().clone()));
    release.packages.iter().find_map(|package| {
        let user = users_among(&installed, &package.deb)
            .find(|it| !release.has_package(it.name.as_str()))?;
        Some(format!(
            "the root's {} needs {}, so that is not purged",
            user.name.as_str(),
            package.deb.name
        ))
    })
}

fn alone(
    inspection: &Inspection,
    (roots, set): (&[usize], &BTreeSet<usize>),
    run: Run,
) -> Result<Outcome> {
    let (release, is_root) = (inspection.new, |index| roots.contains(&index));
    let mut script = Script::default();
    let installed = script.required(&installing::install(release, &|index| set.contains(&index)));
    let load = Load::add(&mut script, release, Path::new("/"), &is_root);
    let has_compiler = !inspection.request.sandbox.environment.is_managed();
    let develop =
        Develop::add(&mut script, inspection, "", &|index| has_compiler && is_root(index));
    let transcript = run(&script)?;

    let (name, mut install) = (&release.packages[roots[0]].deb.name, Findings::default());
    let what = format!("{name} does not install with only its Depends");
    if let Some(problem) = installing::failure(&transcript, installed, &what) {
        install.fault(format!("alone {name}"), problem);
        return Ok(Outcome { found: [(INSTALL, install)].into(), added: None });
    }
    install.facts.push("each also with only its Depends".to_owned());
    let load = Findings { faults: load.findings(&transcript, "").faults, ..Findings::default() };
    let mut found = ByGate::from([(INSTALL, install), (LOAD, load)]);
    found.extend(develop.findings(&transcript).map(|it| (DEVELOP, it)));
    Ok(Outcome { found, added: None })
}

fn upgrade(inspection: &Inspection, run: Run) -> Result<Outcome> {
    let Some(from) = inspection.old.version() else {
        return Ok(Outcome { found: skip_all(&[UPGRADE], NO_BASELINE), added: None });
    };
    let mut script = Script::default();
    let before = note_what_is_there(
        inspection.new,
        &[&inspection.pool.new_needs, &inspection.pool.old_needs],
    );
    let earlier =
        script.required(&format!("{before}\n{}", installing::install(inspection.old, ALL)));
    let upgraded = script.required(&installing::install(inspection.new, ALL));
    let load = Load::add(&mut script, inspection.new, Path::new("/"), ALL);
    let added = list_added(&mut script);
    let transcript = run(&script)?;

    let (mut found, mut outcome) = (Findings::default(), Outcome::default());
    let not_tried = format!("no upgrade was tried, because {from} itself does not install");
    let failed = format!("the upgrade from {from} fails");
    if let Some(problem) = installing::failure(&transcript, earlier, &not_tried) {
        // A broken release must not block the release that fixes it.
        found.warn(problem);
    } else if let Some(problem) = installing::failure(&transcript, upgraded, &failed) {
        found.stop(problem);
    } else if let Some(why) = transcript.failure(added) {
        found.stop(format!("{failed}: {why}"));
    } else {
        found.faults = load.findings(&transcript, "").faults;
        for fault in &mut found.faults {
            fault.diagnostic.message =
                format!("after the upgrade from {from}, {}", fault.diagnostic);
        }
        found.facts.push(format!("apt upgrades from {from}"));
        outcome.added = Some(transcript.output(added).cloned().collect());
    }
    outcome.found.insert(UPGRADE, found);
    Ok(outcome)
}

/// Between the files after a fresh install and those after an upgrade.
fn differences(
    inspection: &Inspection,
    fresh: &BTreeSet<String>,
    upgraded: &BTreeSet<String>,
) -> Findings {
    let Inspection { new, old, .. } = *inspection;
    let path = |line: &str| normalise(Path::new(line.split(" -> ").next().unwrap_or(line)));
    let shipped: BTreeSet<_> = new.files().map(|(path, _)| unaliased(path)).collect();
    // A package that is no longer built stays installed.
    let staying =
        old.files().filter(|(_, package)| !new.has_package(&old.packages[*package].deb.name));
    let staying: BTreeSet<_> = staying.map(|(path, _)| unaliased(path)).collect();
    let (lost, unmade): (Vec<_>, Vec<_>) =
        fresh.difference(upgraded).cloned().partition(|it| shipped.contains(&path(it)));
    let extra = upgraded.difference(fresh).map(|line| path(line));
    let extra: Vec<_> =
        extra.filter(|it| !staying.contains(it) && !shipped.contains(it)).map(shown).collect();

    let mut found = Findings::default();
    let after = format!(
        "after the upgrade from {}",
        old.version().map(ToString::to_string).unwrap_or_default()
    );
    if !lost.is_empty() {
        found.stop(format!(
            "{after}, the system lacks {}, which a fresh install has; mend the maintainer scripts",
            join_truncated(&lost, ", ")
        ));
    }
    if !unmade.is_empty() {
        found.warn(format!("{after}, the system lacks {}, which the scripts make in a fresh install; have them make it in an upgrade too", join_truncated(&unmade, ", ")));
    }
    if !extra.is_empty() {
        found.warn(format!("{after}, the system keeps {}, which a fresh install does not have; have a postinst script remove it", join_truncated(&extra, ", ")));
    }
    found
}
