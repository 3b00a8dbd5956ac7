//! The tests that run in the build layer, because they need the build packages.
//!
//! The layer of a foreign target has the build machine's architecture, so the release cannot be
//! installed there. Its files are only unpacked to their installed paths.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_base::text::shell_quote;
use debwright_deb::installer::{POOL, UNPACK_FUNCTION};
use debwright_sandbox::cross_shell;

use super::develop::DevelopTest;
use super::findings::{ByGate, Findings};
use super::inspection::Inspection;
use super::load::LoadTest;
use super::pool::DEPENDENCY_FILE_PREFIX;
use super::script::{RunScript, Script, StepId, Transcript, search_path};
use super::smoke::SmokeTest;
use super::unpacked::{ALL_PACKAGES, PackageFilter};
use super::wording::{WITH_FILES_IN_PLACE, WITH_PACKAGES_INSTALLED};
use super::{DEVELOP, LOAD, SMOKE, install_command};

/// Runs the commands in `verify.run`.
pub(crate) fn smoke(inspection: &Inspection, run: RunScript) -> Result<ByGate> {
    let (mut script, install_step) = start_script(inspection, ALL_PACKAGES);
    let test = SmokeTest::add(&mut script, inspection, "mkdir -p /tmp/smoke; cd /tmp/smoke")?;
    let transcript = run(&script)?;
    let findings = install_failure(&transcript, install_step)
        .unwrap_or_else(|| test.findings(&transcript, conditions(inspection)));
    Ok([(SMOKE, findings)].into())
}

/// Tests the development files of the packages in `tested`, with those in `installed` present.
pub(crate) fn develop(
    inspection: &Inspection,
    tested: &[usize],
    installed: &BTreeSet<usize>,
    run: RunScript,
) -> Result<ByGate> {
    let (mut script, install_step) = start_script(inspection, &|index| installed.contains(&index));
    let test = DevelopTest::add(&mut script, inspection, "", &|index| tested.contains(&index));
    let transcript = run(&script)?;
    let findings = install_failure(&transcript, install_step)
        .unwrap_or_else(|| test.findings(&transcript).unwrap_or_default());
    Ok([(DEVELOP, findings)].into())
}

/// Runs the load test for a target whose programs cannot be started.
pub(crate) fn load(inspection: &Inspection, run: RunScript) -> Result<ByGate> {
    let (mut script, install_step) = start_script(inspection, ALL_PACKAGES);
    let test = LoadTest::add(&mut script, inspection.new, Path::new("/"), ALL_PACKAGES);
    let transcript = run(&script)?;
    let findings = install_failure(&transcript, install_step)
        .unwrap_or_else(|| test.findings(&transcript, conditions(inspection)));
    Ok([(LOAD, findings)].into())
}

/// Returns a script and its first step, which installs or unpacks the selected packages.
fn start_script(inspection: &Inspection, is_selected: PackageFilter) -> (Script, StepId) {
    let release = inspection.new;
    let (mut script, lines) = match inspection.request.sandbox.target.foreign() {
        None => (Script::default(), install_command::install(release, is_selected)),
        Some(target) => {
            // The layer's ldconfig does not register foreign libraries.
            let directories = search_path(Path::new("/"), &release.linker_directories);
            let exports = format!(
                "export LD_LIBRARY_PATH={directories} FOREIGN_LIBRARY=/usr/lib/{}/libm.so.6\n",
                target.triplet
            );
            let script = Script::with_preamble(cross_shell(target) + &exports);
            (script, unpack_lines(inspection, is_selected))
        }
    };
    let step = script.add_required_step(&lines);
    (script, step)
}

/// Returns the shell lines that unpack the pool and then the selected packages.
fn unpack_lines(inspection: &Inspection, is_selected: PackageFilter) -> String {
    let release = inspection.new;
    let mut lines = format!(
        "{UNPACK_FUNCTION}\n\
         for deb in {POOL}/[0-9]*.deb; do [ ! -e $deb ] || unpack $deb --skip-old-files; done"
    );
    for number in 0..inspection.request.dependencies.len() {
        let file = format!("{POOL}/{DEPENDENCY_FILE_PREFIX}{number}.deb");
        lines += &format!("\nunpack {file} --no-overwrite-dir");
    }
    for (index, package) in release.packages.iter().enumerate() {
        if is_selected(index) {
            let file = shell_quote(release.path_of_copy(package));
            lines += &format!("\nunpack {file} --no-overwrite-dir");
        }
    }
    lines
}

/// Describes how the packages are made available in the layer.
fn conditions(inspection: &Inspection) -> &'static str {
    match inspection.request.sandbox.target.foreign() {
        Some(_) => WITH_FILES_IN_PLACE,
        None => WITH_PACKAGES_INSTALLED,
    }
}

/// Returns findings with a fault if the script's first step has failed.
fn install_failure(transcript: &Transcript, install_step: StepId) -> Option<Findings> {
    let summary = "the packages do not install alongside the build packages";
    let mut findings = Findings::default();
    findings.fail(install_command::failure(transcript, install_step, summary)?);
    Some(findings)
}
