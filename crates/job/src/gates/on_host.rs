//! The part of the install test that can run without a root, and so without installing anything.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::error::Diagnostic;
use debwright_base::fs;
use debwright_base::text::shell_quote;
use debwright_sandbox::Sandbox;

use super::conflicts::Resolution;
use super::develop::DevelopTest;
use super::findings::{ByGate, Findings};
use super::inspection::Inspection;
use super::load::LoadTest;
use super::probe::findings_for_foreign_packages;
use super::script::{Script, search_path};
use super::smoke::SmokeTest;
use super::unpacked::ALL_PACKAGES;
use super::wording::{WITH_FILES_IN_PLACE, installed_path};
use super::{DEVELOP, LOAD, SMOKE};

/// Runs the `load`, `develop` and `smoke` gates on the unpacked packages.
pub(crate) fn test(inspection: &Inspection) -> Result<ByGate> {
    let Inspection { new: release, request, .. } = *inspection;
    if let Some(mismatch) = inspection.system.architecture_mismatch(release) {
        return Ok(findings_for_foreign_packages(inspection, &[LOAD, DEVELOP, SMOKE], &mismatch));
    }

    let tree = request.scratch.join(&release.tree);

    let mut by_gate = ByGate::from([(DEVELOP, DevelopTest::nothing_to_test())]);
    if inspection.runs(LOAD) {
        by_gate.insert(LOAD, load(inspection)?);
    }
    let runs_develop = DevelopTest::has_work(inspection, ALL_PACKAGES);
    if runs_develop || inspection.runs(SMOKE) {
        let overlay = inspection.host.with_files_of(&tree, request.stop)?;
        if runs_develop {
            by_gate.insert(DEVELOP, develop(inspection, overlay.as_ref())?);
        }
        if inspection.runs(SMOKE) {
            by_gate.insert(SMOKE, smoke(inspection, overlay.as_ref())?);
        }
    }
    Ok(by_gate)
}

fn load(inspection: &Inspection) -> Result<Findings> {
    let release = inspection.new;
    let mut script = Script::default();
    // The path is relative because the loader's search path cannot express every directory name.
    let top = Path::new(".").join(&release.tree);
    let test = LoadTest::add(&mut script, release, &top, ALL_PACKAGES);
    let transcript = inspection.run_script(&script, inspection.host)?;
    let mut findings = test.findings(&transcript, "with the packages unpacked");

    // The search path puts the packaged libraries first, which a real installation would not do.
    for conflict in inspection.conflicts.library_conflicts(release) {
        if conflict.resolution == Resolution::OtherLoadsFirst && conflict.other.is_installed {
            let soname = conflict.library.name();
            let owner = conflict.other.name();
            let problem = Diagnostic::new(format!(
                "once it is installed, {soname} resolves to {} of {owner}, not the packaged {}",
                installed_path(conflict.other_path),
                installed_path(&conflict.library.path)
            ));
            findings
                .fail_if_new(format!("finding {soname}"), problem.hint(conflict.load_order_hint()));
        }
    }
    Ok(findings)
}

/// Runs the `develop` gate in `overlay`, a sandbox that shows the files at their installed paths.
fn develop(inspection: &Inspection, overlay: Option<&Sandbox>) -> Result<Findings> {
    let Some(overlay) = overlay else {
        return Ok(Findings::skipped(
            "the development files can only be tested at their installed paths, which requires a \
             root or a sandbox with overlays",
        ));
    };
    let mut script = Script::default();
    let directories = search_path(Path::new("/"), &inspection.new.linker_directories);
    let preamble = format!("export LD_LIBRARY_PATH={directories}");
    let test = DevelopTest::add(&mut script, inspection, &preamble, ALL_PACKAGES);
    let transcript = inspection.run_script(&script, overlay)?;
    Ok(test.findings(&transcript).unwrap_or_else(DevelopTest::nothing_to_test))
}

/// Runs `verify.run`, with the files at their installed paths if there is an overlay. Either way,
/// the shell, the loader, the compiler and pkg-config find the files on their search paths.
fn smoke(inspection: &Inspection, overlay: Option<&Sandbox>) -> Result<Findings> {
    let release = inspection.new;
    fs::create_dir(&inspection.request.scratch.join("smoke"), 0o700)?;
    let (sandbox, top, conditions) = match overlay {
        Some(overlay) => (overlay, PathBuf::from("/"), WITH_FILES_IN_PLACE),
        None => (
            inspection.host,
            inspection.host.work().join(&release.tree),
            "with the packages only on the search paths",
        ),
    };

    let mut setup = String::from("cd smoke");
    let mut prepend = |name: &str, directories: &[PathBuf]| {
        if !directories.is_empty() {
            let directories = search_path(&top, directories);
            setup += &format!("; export {name}={directories}\"${{{name}:+:${name}}}\"");
        }
    };
    prepend("LD_LIBRARY_PATH", &release.linker_directories);
    if overlay.is_none() {
        let programs = [release.directories_named("bin"), release.directories_named("sbin")];
        let mut headers = release.directories_named("include");
        headers.extend(release.dependency_prefixes.iter().map(|prefix| prefix.join("include")));
        prepend("LIBRARY_PATH", &release.linker_directories);
        prepend("PATH", &programs.concat());
        prepend("CPATH", &headers);
        prepend("PKG_CONFIG_PATH", &release.pkg_config_directories());
    }
    let destdir = if overlay.is_some() { Path::new("") } else { &top };
    setup += &format!("; export DESTDIR={}", shell_quote(destdir));

    let mut script = Script::default();
    let test = SmokeTest::add(&mut script, inspection, &setup)?;
    let sandbox = sandbox.clone().for_smoke_tests(inspection.request.settings)?;
    Ok(test.findings(&inspection.run_script(&script, &sandbox)?, conditions))
}
