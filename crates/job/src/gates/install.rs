//! The install test: real apt and dpkg in throw-away overlays of a root. A named target starts
//! from its bare root, and has its build layer for what needs a compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use debwright_base::parallel;
use debwright_base::text::some_of;
use debwright_deb::dpkg;
use debwright_payload::layout::unaliased;
use debwright_payload::tree::normalise;

use super::develop::Develop;
use super::findings::{ByGate, Findings, skip_all};
use super::gate::Gate;
use super::inspection::Inspection;
use super::load::Load;
use super::probe::foreign_packages;
use super::request::Request;
use super::script::{Run, Script, StepId};
use super::system::{Universe, name, users_among};
use super::unpacked::Unpacked;
use super::words::{NO_BASELINE, shown};
use super::{apt, layer};

pub const GATES: [Gate; 6] =
    [Gate::Install, Gate::Load, Gate::Develop, Gate::Upgrade, Gate::Smoke, Gate::Purge];
/// Each overlay's changes are held in memory.
const AT_ONCE: usize = 4;
const ALL: &dyn Fn(usize) -> bool = &|_| true;

/// Every file and link, but for our work folder and the system's records of packages.
const SNAPSHOT: &str = r#"{ find / -xdev \( -path "$PWD" -o -path /run -o -path /var/log \
  -o -path /var/cache -o -path /var/lib/dpkg -o -path /var/lib/apt -o -path /var/lib/systemd \
  -o -path /var/lib/ucf \) -prune -o -type l -printf '%p -> %l\n' \
  -o ! -type d ! -path '/etc/*-' ! -path /etc/.pwd.lock -print 2>/dev/null || :; } | sort"#;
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
    /// The lines of [`SNAPSHOT`] that the root did not have, if the packages got installed.
    added: Option<BTreeSet<String>>,
}

pub fn test(inspection: &Inspection) -> Result<ByGate> {
    if let Some(why) = inspection.system.foreign(inspection.new) {
        return Ok(foreign_packages(inspection, &GATES, &why));
    }
    if inspection.pool.unresolved.is_some() {
        return Ok(skip_all(&GATES, "the packages' Depends cannot be met"));
    }
    for release in [inspection.new, inspection.old] {
        release.offer_debs()?;
    }
    // The rest is switched off, or has run on another machine.
    if GATES.into_iter().all(|gate| gate == Gate::Smoke || !inspection.runs(gate)) {
        return Ok(Scenario::Smoke.run(inspection, 0)?.found);
    }
    let installs = inspection.request.sandbox.runs_programs();
    let mut scenarios = match installs {
        true => vec![Scenario::Fresh, Scenario::Upgrade],
        false => vec![Scenario::LoadInLayer],
    };
    // What is published has been through these already.
    if !inspection.request.is_published {
        scenarios.extend(subsets(inspection));
    }
    scenarios.extend(inspection.runs(Gate::Smoke).then_some(Scenario::Smoke));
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
        let mut found = skip_all(&GATES, "the packages do not install");
        found.extend(outcomes[0].found.remove_entry(&Gate::Install));
        return Ok(found);
    }
    let mut found = ByGate::new();
    if let (Some(fresh), Some(upgraded)) =
        (&outcomes[0].added, outcomes.get(1).and_then(|it| it.added.as_ref()))
    {
        found.insert(Gate::Upgrade, differences(inspection, fresh, upgraded));
    }
    for (gate, more) in outcomes.into_iter().flat_map(|outcome| outcome.found) {
        found.entry(gate).or_default().add(more);
    }
    found.entry(Gate::Develop).or_insert_with(Develop::nothing);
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
        if develops && sandbox.target.is_named() {
            scenarios.push(Scenario::Develop(roots.clone(), set.clone()));
        }
        // The whole set is installed anyway.
        let is_new = set.len() < real().count() || (develops && !sandbox.target.is_named());
        if is_new && sandbox.runs_programs() {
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
            Self::Fresh | Self::Upgrade | Self::Alone(..) => sandbox.client_folder(),
            Self::Smoke | Self::Develop(..) | Self::LoadInLayer => None,
        };
        let root = root.unwrap_or(sandbox.system_folder());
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
    let satisfy: String = needs.into_iter().map(apt::satisfy).collect();
    let upgrade = apt::supersede(release);
    format!("{upgrade}{satisfy}ldconfig; {SNAPSHOT} >/tmp/before")
}

fn list_added(script: &mut Script) -> StepId {
    script.listing(&format!("{SNAPSHOT} | comm -13 /tmp/before -"))
}

fn fresh(inspection: &Inspection, run: Run) -> Result<Outcome> {
    let release = inspection.new;
    let names: Vec<_> = release.packages.iter().map(|package| package.deb.name.as_str()).collect();
    let mut script = Script::default();
    let before = note_what_is_there(release, &[&inspection.pool.new_needs]);
    let installed = script.required(&format!("{before}\n{}", apt::install(release, ALL)));
    let load = Load::add(&mut script, release, Path::new("/"), ALL);
    let added = inspection.old.version().map(|_| list_added(&mut script));
    let needed = needed_by_others(inspection);
    let purge = (needed.is_none() && inspection.runs(Gate::Purge)).then(|| {
        let purged = script.required(&apt::purge(&names));
        (
            purged,
            script.step(&format!("{SNAPSHOT} | comm -13 /tmp/before -\n{DEAD_LINKER_ENTRIES}")),
        )
    });
    let transcript = run(&script)?;

    let (mut install, mut purging, mut outcome) =
        (Findings::default(), Findings::default(), Outcome::default());
    match apt::failure(&transcript, installed) {
        Some(why) => install.stop(format!("the packages do not install: {why}")),
        None => {
            outcome.added =
                Some(added.into_iter().flat_map(|id| transcript.output(id)).cloned().collect())
        }
    }
    install.facts.push(format!("apt installs {}", names.join(", ")));
    purging.gaps.extend(needed);
    if let Some((purged, left)) = purge {
        let files = some_of(&Vec::from_iter(transcript.output(left).cloned()), ", ");
        if let Some(why) = apt::failure(&transcript, purged) {
            purging.stop(format!("the packages cannot be purged: {why}"));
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
    outcome.found.extend([(Gate::Install, install), (Gate::Load, load), (Gate::Purge, purging)]);
    Ok(outcome)
}

/// Purging what has replaced a part of the root would take its users along, apt itself perhaps.
fn needed_by_others(inspection: &Inspection) -> Option<String> {
    let Inspection { new: release, request, pool, .. } = *inspection;
    let mut installed = dpkg::installed(request.sandbox.client_folder()?);
    installed.extend(pool.packages.iter().map(|package| package.deb.control.clone()));
    release.packages.iter().find_map(|package| {
        let user = users_among(&installed, &package.deb.control)
            .find(|it| !release.has_package(name(it)))?;
        Some(format!("the root's {} needs {}, so that is not purged", name(user), package.deb.name))
    })
}

fn alone(
    inspection: &Inspection,
    (roots, set): (&[usize], &BTreeSet<usize>),
    run: Run,
) -> Result<Outcome> {
    let (release, is_root) = (inspection.new, |index| roots.contains(&index));
    let mut script = Script::default();
    let installed = script.required(&apt::install(release, &|index| set.contains(&index)));
    let load = Load::add(&mut script, release, Path::new("/"), &is_root);
    let has_compiler = !inspection.request.sandbox.target.is_named();
    let develop =
        Develop::add(&mut script, inspection, "", &|index| has_compiler && is_root(index));
    let transcript = run(&script)?;

    let (name, mut install) = (&release.packages[roots[0]].deb.name, Findings::default());
    if let Some(why) = apt::failure(&transcript, installed) {
        install.fault(
            format!("alone {name}"),
            format!("{name} does not install with only its Depends: {why}"),
        );
        return Ok(Outcome { found: [(Gate::Install, install)].into(), added: None });
    }
    install.facts.push("each also with only its Depends".to_owned());
    let load = Findings { faults: load.findings(&transcript, "").faults, ..Findings::default() };
    let mut found = ByGate::from([(Gate::Install, install), (Gate::Load, load)]);
    found.extend(develop.findings(&transcript).map(|it| (Gate::Develop, it)));
    Ok(Outcome { found, added: None })
}

fn upgrade(inspection: &Inspection, run: Run) -> Result<Outcome> {
    let Some(from) = inspection.old.version() else {
        return Ok(Outcome { found: skip_all(&[Gate::Upgrade], NO_BASELINE), added: None });
    };
    let mut script = Script::default();
    let before = note_what_is_there(
        inspection.new,
        &[&inspection.pool.new_needs, &inspection.pool.old_needs],
    );
    let earlier = script.required(&format!("{before}\n{}", apt::install(inspection.old, ALL)));
    let upgraded = script.required(&apt::install(inspection.new, ALL));
    let load = Load::add(&mut script, inspection.new, Path::new("/"), ALL);
    let added = list_added(&mut script);
    let transcript = run(&script)?;

    let (mut found, mut outcome) = (Findings::default(), Outcome::default());
    if let Some(why) = apt::failure(&transcript, earlier) {
        // A release that was broken must not block the one that mends it.
        found
            .doubts
            .push(format!("no upgrade was tried, because {from} itself does not install: {why}"));
    } else if let Some(why) =
        apt::failure(&transcript, upgraded).or_else(|| transcript.failure(added))
    {
        found.stop(format!("the upgrade from {from} fails: {why}"));
    } else {
        found.faults = load.findings(&transcript, "").faults;
        for fault in &mut found.faults {
            fault.text = format!("after the upgrade from {from}, {}", fault.text);
        }
        found.facts.push(format!("apt upgrades from {from}"));
        outcome.added = Some(transcript.output(added).cloned().collect());
    }
    outcome.found.insert(Gate::Upgrade, found);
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
            some_of(&lost, ", ")
        ));
    }
    if !unmade.is_empty() {
        found.doubts.push(format!("{after}, the system lacks {}, which the scripts make in a fresh install; have them make it in an upgrade too", some_of(&unmade, ", ")));
    }
    if !extra.is_empty() {
        found.doubts.push(format!("{after}, the system keeps {}, which a fresh install does not have; have a postinst script remove it", some_of(&extra, ", ")));
    }
    found
}
