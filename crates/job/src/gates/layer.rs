//! The tests that get the build packages. A foreign target's layer is of this machine's kind, so
//! there the packages' files are only put in their places.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use debwright_sandbox::cross_shell;

use super::develop::Develop;
use super::findings::{ByGate, Findings};
use super::gate::Gate;
use super::inspection::Inspection;
use super::load::Load;
use super::script::{Run, Script, StepId, Transcript, quote, search_path};
use super::smoke::Smoke;
use super::{apt, pool};

/// Its arguments: a package, and what to do about a file that is there.
const UNPACK: &str =
    r#"unpack() { dpkg-deb --fsys-tarfile "$1" | tar -xC / --keep-directory-symlink "$2"; }"#;

/// A script whose first step brings in the packages for whose numbers `is_wanted` holds.
fn start(inspection: &Inspection, is_wanted: &dyn Fn(usize) -> bool) -> (Script, StepId) {
    let release = inspection.new;
    let (mut script, lines) = match inspection.request.sandbox.target.foreign() {
        None => (Script::default(), apt::install(release, is_wanted)),
        Some(target) => {
            let mut lines = format!(
                "{UNPACK}\nfor deb in {}/[0-9]*.deb; do [ ! -e $deb ] || unpack $deb --skip-old-files; done",
                pool::FOLDER
            );
            for number in 0..inspection.request.needs.len() {
                lines += &format!(
                    "\nunpack {}/{}{number}.deb --no-overwrite-dir",
                    pool::FOLDER,
                    pool::NEEDED
                );
            }
            for (_, package) in release.packages.iter().enumerate().filter(|it| is_wanted(it.0)) {
                lines +=
                    &format!("\nunpack {} --no-overwrite-dir", quote(release.offered_deb(package)));
            }
            // The layer's ldconfig knows no foreign library.
            let folders = search_path(Path::new("/"), &release.linker_folders);
            let exports = format!(
                "export LD_LIBRARY_PATH={folders} FOREIGN_LIBRARY=/usr/lib/{}/libm.so.6\n",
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
    gate: Gate,
    (script, started): (&Script, StepId),
    run: Run,
    read: impl FnOnce(&Transcript) -> Findings,
) -> Result<ByGate> {
    let transcript = run(script)?;
    let mut found = Findings::default();
    match apt::failure(&transcript, started) {
        Some(why) => {
            found.stop(format!("the packages do not install beside the build packages: {why}"))
        }
        None => found = read(&transcript),
    }
    Ok([(gate, found)].into())
}

pub fn smoke(inspection: &Inspection, run: Run) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|_| true);
    let tests = Smoke::add(&mut script, inspection, "mkdir -p /tmp/smoke; cd /tmp/smoke")?;
    finish(Gate::Smoke, (&script, started), run, |it| tests.findings(it, manner(inspection)))
}

/// Tries the development files of `tried`, which need the packages in `set`.
pub fn develop(
    inspection: &Inspection,
    (tried, set): (&[usize], &BTreeSet<usize>),
    run: Run,
) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|index| set.contains(&index));
    let develop = Develop::add(&mut script, inspection, "", &|index| tried.contains(&index));
    finish(Gate::Develop, (&script, started), run, |it| develop.findings(it).unwrap_or_default())
}

pub fn load(inspection: &Inspection, run: Run) -> Result<ByGate> {
    let (mut script, started) = start(inspection, &|_| true);
    let load = Load::add(&mut script, inspection.new, Path::new("/"), &|_| true);
    finish(Gate::Load, (&script, started), run, |it| load.findings(it, manner(inspection)))
}
