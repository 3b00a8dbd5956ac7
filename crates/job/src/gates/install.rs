//! The install test: runs the real package manager in throw-away overlays of a root.
//!
//! With managed roots, the test starts from the base root. The parts that need a compiler run in
//! the build layer.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::text::join_truncated;
use debwright_base::{fs, parallel};
use debwright_deb::{installer, system};
use debwright_payload::layout::unaliased;
use debwright_payload::tree::{is_under_any, normalise};
use itertools::Itertools;

use super::develop::DevelopTest;
use super::findings::{ByGate, Findings, skip_all};
use super::inspection::Inspection;
use super::load::LoadTest;
use super::probe::findings_for_foreign_packages;
use super::request::Request;
use super::script::{RunScript, Script, StepId, Transcript};
use super::system::{Universe, dependants_among};
use super::unpacked::{ALL_PACKAGES, Package, Unpacked};
use super::wording::{NO_BASELINE, WITH_PACKAGES_INSTALLED, installed_path};
use super::{
    DEPENDS, DEVELOP, GATES, INSTALL, LOAD, PURGE, SMOKE, UPGRADE, install_command, layer,
};

/// The number is small because each overlay keeps its changes in memory.
const MAX_PARALLEL_SCENARIOS: usize = 4;

/// Prints the entries of the linker's cache whose files do not exist.
const LIST_STALE_LINKER_ENTRIES: &str = r#"ldconfig -p | sed -n 's/^\t\([^ ]*\) .* => /\1 /p' |
  while read -r name file; do [ -e "$file" ] || echo "the linker entry $name => $file"; done"#;

/// What is tested in one overlay.
enum Scenario {
    /// Installs all packages, loads them and purges them.
    Fresh,
    /// Installs the baseline, and upgrades to the release.
    Upgrade,
    Smoke,
    /// Installs some packages with only their dependencies.
    Alone(Subset),
    /// Tests the development files of some packages, in the build layer.
    Develop(Subset),
    /// Runs the load test in the build layer, for a target whose programs cannot be started.
    LoadInLayer,
}

/// A part of the release. Packages are identified by their index.
#[derive(Clone)]
struct Subset {
    tested: Vec<usize>,
    /// The release's packages that are installed with each tested package.
    installed: BTreeSet<usize>,
}

/// The result of a scenario.
#[derive(Default)]
struct Outcome {
    findings: ByGate,
    /// The lines of the snapshot that the installation has added. Only a successful fresh install
    /// or upgrade sets this.
    added: Option<BTreeSet<String>>,
}

impl From<ByGate> for Outcome {
    fn from(findings: ByGate) -> Self {
        Self { findings, added: None }
    }
}

/// Runs the scenarios that the requested gates need, and combines their findings.
pub(crate) fn test(inspection: &Inspection) -> Result<ByGate> {
    let gates: Vec<_> =
        GATES.iter().filter(|gate| gate.is_install_test()).map(|gate| gate.name).collect();
    if let Some(mismatch) = inspection.system.architecture_mismatch(inspection.new) {
        return Ok(findings_for_foreign_packages(inspection, &gates, &mismatch));
    }
    if let Some(reason) = &inspection.pool.unresolved {
        let mut by_gate = skip_all(&gates, "the packages' Depends cannot be met");
        // Otherwise `depends` reports the fault.
        if !inspection.runs(DEPENDS) {
            let name = inspection.system.name;
            let problem = format!("{name} cannot meet the packages' Depends:\n  {reason}");
            by_gate.entry(INSTALL).or_default().fail(problem);
        }
        return Ok(by_gate);
    }
    for release in [inspection.new, inspection.old] {
        release.copy_package_files()?;
    }
    // The other gates may be disabled, or may have run on another machine.
    if gates.iter().all(|&gate| gate == SMOKE || !inspection.runs(gate)) {
        return Ok(Scenario::Smoke.run(inspection, 0)?.findings);
    }

    let scenarios = scenarios(inspection).into_iter().enumerate().collect_vec();
    // Whatever fails a fresh install fails the other scenarios too, and one report is enough.
    let fresh_install_failed = AtomicBool::new(false);
    let mut outcomes = parallel::map(&scenarios, MAX_PARALLEL_SCENARIOS, |(number, scenario)| {
        if fresh_install_failed.load(Ordering::Relaxed) {
            return Ok(Outcome::default());
        }
        let outcome = scenario.run(inspection, *number)?;
        if matches!(scenario, Scenario::Fresh) && outcome.added.is_none() {
            fresh_install_failed.store(true, Ordering::Relaxed);
        }
        Ok(outcome)
    })?;
    if fresh_install_failed.into_inner() {
        let mut by_gate = skip_all(&gates, "the packages do not install");
        by_gate.extend(outcomes[0].findings.remove_entry(INSTALL));
        return Ok(by_gate);
    }

    let mut by_gate = ByGate::new();
    if let [Outcome { added: Some(fresh), .. }, Outcome { added: Some(upgraded), .. }, ..] =
        &outcomes[..]
    {
        by_gate.insert(UPGRADE, compare_upgrade_with_fresh_install(inspection, fresh, upgraded));
    }
    for (gate, findings) in outcomes.into_iter().flat_map(|outcome| outcome.findings) {
        by_gate.entry(gate).or_default().merge(findings);
    }
    by_gate.entry(DEVELOP).or_insert_with(DevelopTest::nothing_to_test);
    Ok(by_gate)
}

/// Returns the scenarios to run. The fresh install and the upgrade come first, if they can run.
fn scenarios(inspection: &Inspection) -> Vec<Scenario> {
    let mut scenarios = if inspection.request.sandbox.environment.runs_programs() {
        vec![Scenario::Fresh, Scenario::Upgrade]
    } else {
        vec![Scenario::LoadInLayer]
    };
    // Published packages have been through these scenarios already.
    if !inspection.request.is_published {
        scenarios.extend(subset_scenarios(inspection));
    }
    if inspection.runs(SMOKE) {
        scenarios.push(Scenario::Smoke);
    }
    scenarios
}

/// Returns scenarios for each subset of the release that installing one package brings in.
fn subset_scenarios(inspection: &Inspection) -> Vec<Scenario> {
    let packages = &inspection.new.packages;
    let environment = &inspection.request.sandbox.environment;
    let universe = Universe::new(inspection.new, inspection.system);
    let non_debug = packages.iter().positions(|package| !package.is_debug()).collect_vec();

    let mut tested_by_closure: BTreeMap<BTreeSet<usize>, Vec<usize>> = BTreeMap::new();
    for &index in &non_debug {
        let mut closure = universe.closure(index);
        closure.retain(|other| *other < packages.len());
        tested_by_closure.entry(closure).or_default().push(index);
    }

    let mut scenarios = Vec::new();
    for (installed, tested) in tested_by_closure {
        let subset = Subset { tested, installed };
        let runs_develop =
            DevelopTest::has_work(inspection, &|index| subset.tested.contains(&index));
        if runs_develop && environment.is_managed() {
            scenarios.push(Scenario::Develop(subset.clone()));
        }
        // The fresh install already covers the whole release, except for its development files.
        let adds_coverage =
            subset.installed.len() < non_debug.len() || (runs_develop && !environment.is_managed());
        if adds_coverage && environment.runs_programs() {
            scenarios.push(Scenario::Alone(subset));
        }
    }
    scenarios
}

impl Scenario {
    /// Runs the scenario. `number` gives its overlay a directory of its own.
    fn run(&self, inspection: &Inspection, number: usize) -> Result<Outcome> {
        let Request { sandbox, scratch, stop, .. } = *inspection.request;
        let directory = scratch.join(format!("root-{}-{number}", inspection.new.tree.display()));
        let build_root = sandbox.environment.build_root();
        let root = match self {
            Self::Fresh | Self::Upgrade | Self::Alone(_) => {
                sandbox.environment.client_root().unwrap_or(build_root)
            }
            Self::Smoke | Self::Develop(_) | Self::LoadInLayer => build_root,
        };
        let run = |script: &Script| {
            let mut overlay = inspection.host.in_root(sandbox, root, &directory, stop)?;
            if matches!(self, Self::Smoke) {
                overlay = overlay.for_smoke_tests(inspection.request.settings)?;
            }
            let transcript = inspection.run_script(script, &overlay);
            fs::remove_tree(&directory)?;
            transcript
        };
        match self {
            Self::Fresh => install_fresh(inspection, &run),
            Self::Upgrade => upgrade(inspection, &run),
            Self::Smoke => layer::smoke(inspection, &run).map(Outcome::from),
            Self::Develop(Subset { tested, installed }) => {
                layer::develop(inspection, tested, installed, &run).map(Outcome::from)
            }
            Self::LoadInLayer => layer::load(inspection, &run).map(Outcome::from),
            Self::Alone(subset) => install_alone(inspection, subset, &run).map(Outcome::from),
        }
    }
}

/// Returns a command that lists every file and link, except for the work directory and the
/// system's own records.
fn snapshot_command() -> String {
    let volatile = ["/run", "/var/log", "/var/cache", "/var/lib/systemd"];
    let skipped = [&volatile[..], &installer::STATE_DIRECTORIES].concat().join(" -o -path ");
    format!(
        r#"{{ find / -xdev \( -path "$PWD" -o -path {skipped} \) -prune \
-o -type l -printf '%p -> %l\n' \
-o ! -type d ! -path '/etc/*-' ! -path /etc/.pwd.lock -print 2>/dev/null || :; }} | sort"#
    )
}

/// Returns shell lines that install lists of dependencies, and then save a snapshot of the root.
fn prepare_root(release: &Unpacked, dependency_lists: &[&str]) -> String {
    let satisfy: String =
        dependency_lists.iter().copied().dedup().map(installer::satisfy).collect();
    let upgrade = installer::replace_from_pool(&release.superseded);
    format!("{upgrade}{satisfy}ldconfig; {} >/tmp/before", snapshot_command())
}

/// Returns a command that lists what has been added since [`prepare_root`].
fn list_added_command() -> String {
    format!("{} | comm -13 /tmp/before -", snapshot_command())
}

/// Runs [`Scenario::Fresh`].
fn install_fresh(inspection: &Inspection, run: RunScript) -> Result<Outcome> {
    let release = inspection.new;
    let names: Vec<_> = release.packages.iter().map(Package::name).collect();

    let mut script = Script::default();
    let prepare = prepare_root(release, &[&inspection.pool.new_dependencies]);
    let install = install_command::install(release, ALL_PACKAGES);
    let install_step = script.add_required_step(&format!("{prepare}\n{install}"));
    let load = LoadTest::add(&mut script, release, Path::new("/"), ALL_PACKAGES);
    // The listing only serves the comparison with an upgrade.
    let has_baseline = inspection.old.version().is_some();
    let listing_step = has_baseline.then(|| script.add_listing_step(&list_added_command()));
    let purge_obstacle = purge_obstacle(inspection);
    let purge = (purge_obstacle.is_none() && inspection.runs(PURGE))
        .then(|| PurgeTest::add(&mut script, &names));
    let transcript = run(&script)?;

    let mut install_findings = Findings::default();
    let mut added = None;
    match install_command::failure(&transcript, install_step, "the packages do not install") {
        Some(problem) => install_findings.fail(problem),
        None => {
            let lines = listing_step.map(|step| transcript.output(step).cloned().collect());
            added = Some(lines.unwrap_or_default());
        }
    }
    install_findings.facts.push(format!("apt installs {}", names.join(", ")));

    let mut purge_findings =
        purge.map(|test| test.findings(&transcript, release)).unwrap_or_default();
    purge_findings.gaps.extend(purge_obstacle);
    let findings = ByGate::from([
        (INSTALL, install_findings),
        (LOAD, load.findings(&transcript, WITH_PACKAGES_INSTALLED)),
        (PURGE, purge_findings),
    ]);
    Ok(Outcome { findings, added })
}

/// The steps that the `purge` gate has added to a script.
struct PurgeTest {
    purge_step: StepId,
    leftovers_step: StepId,
}

impl PurgeTest {
    fn add(script: &mut Script, package_names: &[&str]) -> Self {
        let purge_step = script.add_required_step(&installer::purge(package_names));
        let leftovers_step =
            script.add_step(&format!("{}\n{LIST_STALE_LINKER_ENTRIES}", list_added_command()));
        Self { purge_step, leftovers_step }
    }

    fn findings(&self, transcript: &Transcript, release: &Unpacked) -> Findings {
        let mut findings = Findings::default();
        let declared = temporary_files(release);
        let is_declared = |line: &&String| declared.iter().any(|path| line.starts_with(path));
        let leftovers = transcript.output(self.leftovers_step).filter(|line| !is_declared(line));
        let leftovers = leftovers.cloned().collect_vec();
        let leftovers = join_truncated(&leftovers, ", ");
        let summary = "the packages cannot be purged";
        if let Some(problem) = install_command::failure(transcript, self.purge_step, summary) {
            findings.fail(problem);
        } else if let Some(failure) = transcript.failure(self.leftovers_step) {
            findings.fail(format!("the search for leftovers {failure}"));
        } else if leftovers.is_empty() {
            findings.facts.push("no file and no linker entry is left".to_owned());
        } else {
            let problem = Diagnostic::new(format!("purging leaves {leftovers}"))
                .hint("make a postrm script remove what the other maintainer scripts create");
            findings.fail_if_new(leftovers, problem);
        }
        findings
    }
}

/// Returns the paths that the release's files in `tmpfiles.d` create. They may contain a service's
/// data, so a purge leaves them.
fn temporary_files(release: &Unpacked) -> Vec<String> {
    let files = release.files().filter(|(path, _)| is_under_any(path, &["tmpfiles.d"]));
    let text: String =
        files.filter_map(|(path, _)| fs::read_lossy(&release.on_disk(path)).ok()).join("\n");
    let paths = text.lines().filter_map(|line| line.split_whitespace().nth(1));
    paths.filter(|path| path.starts_with('/')).map(String::from).collect()
}

/// Explains why the purge cannot be tested, if the release replaces a part of the root. Purging the
/// release would then remove its dependants too, which may include apt itself.
fn purge_obstacle(inspection: &Inspection) -> Option<String> {
    let Inspection { new: release, request, pool, .. } = *inspection;
    let mut installed = system::installed(request.sandbox.environment.client_root()?);
    installed.extend(pool.packages.iter().map(|package| package.file.info().clone()));
    release.packages.iter().find_map(|package| {
        let dependant = dependants_among(&installed, &package.file)
            .find(|dependant| !release.has_package(&dependant.name))?;
        Some(format!(
            "the root's {} needs {}, so the packages are not purged",
            dependant.name,
            package.name()
        ))
    })
}

/// Runs [`Scenario::Alone`].
fn install_alone(inspection: &Inspection, subset: &Subset, run: RunScript) -> Result<ByGate> {
    let release = inspection.new;
    let is_tested = |index| subset.tested.contains(&index);
    let has_compiler = !inspection.request.sandbox.environment.is_managed();

    let mut script = Script::default();
    let install = install_command::install(release, &|index| subset.installed.contains(&index));
    let install_step = script.add_required_step(&install);
    let load = LoadTest::add(&mut script, release, Path::new("/"), &is_tested);
    let develop =
        DevelopTest::add(&mut script, inspection, "", &|index| has_compiler && is_tested(index));
    let transcript = run(&script)?;

    let name = release.packages[subset.tested[0]].name();
    let summary = format!("{name} does not install with only its Depends");
    let mut install_findings = Findings::default();
    if let Some(problem) = install_command::failure(&transcript, install_step, &summary) {
        install_findings.fail_if_new(format!("alone {name}"), problem);
        return Ok([(INSTALL, install_findings)].into());
    }
    install_findings.facts.push("each package also installs with only its Depends".to_owned());

    let faults = load.findings(&transcript, WITH_PACKAGES_INSTALLED).faults;
    let load_findings = Findings { faults, ..Findings::default() };
    let mut by_gate = ByGate::from([(INSTALL, install_findings), (LOAD, load_findings)]);
    if let Some(findings) = develop.findings(&transcript) {
        by_gate.insert(DEVELOP, findings);
    }
    Ok(by_gate)
}

/// Runs [`Scenario::Upgrade`].
fn upgrade(inspection: &Inspection, run: RunScript) -> Result<Outcome> {
    let Inspection { new, old, pool, .. } = *inspection;
    let Some(old_version) = old.version() else {
        return Ok(skip_all(&[UPGRADE], NO_BASELINE).into());
    };

    let mut script = Script::default();
    let prepare = prepare_root(new, &[&pool.new_dependencies, &pool.old_dependencies]);
    let install_old = install_command::install(old, ALL_PACKAGES);
    let install_step = script.add_required_step(&format!("{prepare}\n{install_old}"));
    let upgrade_step = script.add_required_step(&install_command::install(new, ALL_PACKAGES));
    let load = LoadTest::add(&mut script, new, Path::new("/"), ALL_PACKAGES);
    let listing_step = script.add_listing_step(&list_added_command());
    let transcript = run(&script)?;

    let mut findings = Findings::default();
    let mut added = None;
    let untested = format!("no upgrade was tested, because {old_version} itself does not install");
    let failed = format!("the upgrade from {old_version} fails");
    if let Some(problem) = install_command::failure(&transcript, install_step, &untested) {
        // A broken release must not block the release that fixes it.
        findings.warn(problem);
    } else if let Some(problem) = install_command::failure(&transcript, upgrade_step, &failed) {
        findings.fail(problem);
    } else if let Some(failure) = transcript.failure(listing_step) {
        findings.fail(format!("{failed}: {failure}"));
    } else {
        findings.faults = load.findings(&transcript, WITH_PACKAGES_INSTALLED).faults;
        for fault in &mut findings.faults {
            fault.diagnostic.message =
                format!("after the upgrade from {old_version}, {}", fault.diagnostic);
        }
        findings.facts.push(format!("apt upgrades from {old_version}"));
        added = Some(transcript.output(listing_step).cloned().collect());
    }
    Ok(Outcome { findings: [(UPGRADE, findings)].into(), added })
}

/// Reports the differences between the snapshots after a fresh install and after an upgrade.
fn compare_upgrade_with_fresh_install(
    inspection: &Inspection,
    fresh: &BTreeSet<String>,
    upgraded: &BTreeSet<String>,
) -> Findings {
    let Inspection { new, old, .. } = *inspection;
    let path_in = |line: &str| normalise(Path::new(line.split(" -> ").next().unwrap_or(line)));
    let shipped: BTreeSet<_> = new.files().map(|(path, _)| unaliased(path)).collect();
    // A package that the new release lacks stays installed.
    let still_installed: BTreeSet<_> = old
        .files()
        .filter(|(_, package)| !new.has_package(old.packages[*package].name()))
        .map(|(path, _)| unaliased(path))
        .collect();
    let (missing_shipped, missing_generated): (Vec<_>, Vec<_>) =
        fresh.difference(upgraded).cloned().partition(|line| shipped.contains(&path_in(line)));
    let leftovers: Vec<_> = upgraded
        .difference(fresh)
        .map(|line| path_in(line))
        .filter(|path| !still_installed.contains(path) && !shipped.contains(path))
        .map(installed_path)
        .collect();

    let old_version = old.version().map(ToString::to_string).unwrap_or_default();
    let subject = format!("after the upgrade from {old_version}, the system");
    let mut findings = Findings::default();
    if !missing_shipped.is_empty() {
        let files = join_truncated(&missing_shipped, ", ");
        let message = format!("{subject} lacks {files}, which a fresh install has");
        findings.fail(Diagnostic::new(message).hint("fix the maintainer scripts"));
    }
    if !missing_generated.is_empty() {
        let files = join_truncated(&missing_generated, ", ");
        let message =
            format!("{subject} lacks {files}, which the scripts create in a fresh install");
        let hint = "make the maintainer scripts create these files in an upgrade too";
        findings.warn(Diagnostic::new(message).hint(hint));
    }
    if !leftovers.is_empty() {
        let files = join_truncated(&leftovers, ", ");
        let message = format!("{subject} keeps {files}, which a fresh install does not have");
        let hint = "make a postinst script remove the obsolete files";
        findings.warn(Diagnostic::new(message).hint(hint));
    }
    findings
}
