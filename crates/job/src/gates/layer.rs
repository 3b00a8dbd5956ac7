//! The tests that get the build packages. A foreign target's layer is of this machine's kind, so
//! there the packages' files are only put in their places.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_base::text::shell_quote;
use debwright_deb::installer::{POOL, UNPACK_FUNCTION};
use debwright_sandbox::cross_shell;

use super::develop::Develop;
use super::findings::{ByGate, Findings};
use super::inspection::Inspection;
use super::load::Load;
use super::script::{Run, Script, StepId, Transcript, search_path};
use super::smoke::Smoke;
use super::{DEVELOP, LOAD, SMOKE, installing, pool};

/// A script whose first step brings in the packages for whose numbers `is_wanted` holds.
fn start(inspection: &Inspection, is_wanted: &dyn Fn(usize) -> bool) -> (Script, StepId) {
    let release = inspection.new;
    let (mut script, lines) = match inspection.request.sandbox.target.foreign() {
        None => (Script::default(), installing::install(release, is_wanted)),
        Some(target) => {
            let mut lines = format!(
                "{UNPACK_FUNCTION}\nfor deb in {POOL}/[0-9]*.deb; do [ ! -e $deb ] || unpack $deb --skip-old-files; done"
            );
            for number in 0..inspection.request.needs.len() {
                lines +=
                    &format!("\nunpack {}/{}{number}.deb --no-overwrite-dir", POOL, pool::NEEDED);
            }
            for (_, package) in release.packages.iter().enumerate().filter(|it| is_wanted(it.0)) {
                lines += &format!(
                    "\nunpack {} --no-overwrite-dir",
                    shell_quote(release.offered_deb(package))
                );
            }
            // The layer's ldconfig knows no foreign library.
            let directories = search_path(Path::new("/"), &release.linker_directories);
            let exports = format!(
                "export LD_LIBRARY_PATH={directories} FOREIGN_LIBRARY=/usr/lib/{}/libm.so.6\n",
                target.triplet
            );
            (Script::after(cross_shell(target) + &exports), lines)
        }
    };
    let id = script.required(&lines);
    (script, id)
}

fn manner(inspection: &Inspection) -> &'static str {
    match inspection.request.sandbox.target.foreign() {
        Some(_) => "with the packages' files in place",
        None => "with the packages installed",
    }
}

/// Runs the script, and reads its result unless the packages could not be brought in.
fn finish(
    gate: &'static str,
    (script, started): (&Script, StepId),
    run: Run,
    read: impl FnOnce(&Transcript) -> Findings,
) -> Result<ByGate> {
    let transcript = run(script)?;
    let mut found = Findings::default();
    match installing::failure(
        &transcript,
        started,
        "the packages do not install beside the build packages",
    ) {
        Some(problem) => found.stop(problem),
        None => found = read(&transcript),
    }
    Ok([(gate, found)].into())
}

pub fn smoke(inspection: &Inspection, run: Run) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|_| true);
    let tests = Smoke::add(&mut script, inspection, "mkdir -p /tmp/smoke; cd /tmp/smoke")?;
    finish(SMOKE, (&script, started), run, |it| tests.findings(it, manner(inspection)))
}

/// Tries the development files of `tried`, which need the packages in `set`.
pub fn develop(
    inspection: &Inspection,
    (tried, set): (&[usize], &BTreeSet<usize>),
    run: Run,
) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|index| set.contains(&index));
    let develop = Develop::add(&mut script, inspection, "", &|index| tried.contains(&index));
    finish(DEVELOP, (&script, started), run, |it| develop.findings(it).unwrap_or_default())
}

pub fn load(inspection: &Inspection, run: Run) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|_| true);
    let load = Load::add(&mut script, inspection.new, Path::new("/"), &|_| true);
    finish(LOAD, (&script, started), run, |it| load.findings(it, manner(inspection)))
}
