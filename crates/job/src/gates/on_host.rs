//! As much of the install test as can be done on this machine without installing anything.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debwright_base::text::shell_quote;
use debwright_deb::UnpackedDependencies;
use debwright_sandbox::Sandbox;

use super::conflicts::Fate;
use super::develop::Develop;
use super::findings::{ByGate, Findings};
use super::inspection::Inspection;
use super::load::Load;
use super::probe::foreign_packages;
use super::script::{Script, search_path};
use super::smoke::Smoke;
use super::words::shown;
use super::{DEVELOP, LOAD, SMOKE};

pub fn test(inspection: &Inspection) -> Result<ByGate> {
    let Inspection { new: release, request, .. } = *inspection;
    if let Some(why) = inspection.system.foreign(release) {
        return Ok(foreign_packages(inspection, &[LOAD, DEVELOP, SMOKE], &why));
    }
    // Only now, so that the release's lists do not take these files for its own.
    let needed = Vec::from_iter(request.needs.iter().map(|package| package.path.clone()));
    UnpackedDependencies::unpack(&needed, &request.scratch.join(&release.tree), request.stop)?;
    let mut found = ByGate::from([(DEVELOP, Develop::nothing())]);
    if inspection.runs(LOAD) {
        found.insert(LOAD, load(inspection)?);
    }
    let develops = inspection.runs(DEVELOP) && Develop::has_work(inspection, &|_| true);
    if develops || inspection.runs(SMOKE) {
        let merged =
            inspection.host.with_files_of(&request.scratch.join(&release.tree), request.stop)?;
        if develops {
            found.insert(DEVELOP, develop(inspection, merged.as_ref())?);
        }
        if inspection.runs(SMOKE) {
            found.insert(SMOKE, smoke(inspection, merged.as_ref())?);
        }
    }
    Ok(found)
}

fn load(inspection: &Inspection) -> Result<Findings> {
    let (release, mut script) = (inspection.new, Script::default());
    // A relative path, because the loader's search path cannot hold every directory name.
    let load = Load::add(&mut script, release, &Path::new(".").join(&release.tree), &|_| true);
    let mut found = load.findings(&inspection.run(&script, inspection.host)?, "unpacked");
    // The search path puts ours first, which installing would not.
    for contest in inspection.rivals.contests(release) {
        if contest.fate == Fate::Wins && contest.rival.is_installed {
            let (soname, owner) = (contest.ours.name(), contest.rival.name());
            found.fault(format!("finding {soname}"), format!(
                "once it is installed, for {soname} the loader picks {} of {owner}, not our {}; install into LIBDIR and name the package {owner}, or change the SONAME",
                shown(contest.path),
                shown(&contest.ours.path)
            ));
        }
    }
    Ok(found)
}

fn develop(inspection: &Inspection, merged: Option<&Sandbox>) -> Result<Findings> {
    let Some(merged) = merged else {
        return Ok(Findings::skipped(
            "the development files can only be tried in their places, which takes a root, or a sandbox with overlays",
        ));
    };
    let mut script = Script::default();
    let directories = search_path(Path::new("/"), &inspection.new.linker_directories);
    let develop = Develop::add(
        &mut script,
        inspection,
        &format!("export LD_LIBRARY_PATH={directories}"),
        &|_| true,
    );
    Ok(develop.findings(&inspection.run(&script, merged)?).unwrap_or_else(Develop::nothing))
}

/// Runs `verify.run` with the files in their places if the sandbox can put them there. In any case
/// the search paths of the shell, the loader, the compiler and pkg-config lead to them.
fn smoke(inspection: &Inspection, merged: Option<&Sandbox>) -> Result<Findings> {
    let (release, scratch) = (inspection.new, inspection.request.scratch);
    debwright_base::fs::create_dir(&scratch.join("smoke"), 0o700)?;
    let (sandbox, top, manner) = match merged {
        Some(merged) => (merged, PathBuf::from("/"), "with the packages' files in place"),
        None => (
            inspection.host,
            inspection.host.work().join(&release.tree),
            "with the packages only on the search paths",
        ),
    };
    let mut enter = String::from("cd smoke");
    let mut export = |name: &str, directories: &[PathBuf]| {
        if !directories.is_empty() {
            enter += &format!(
                "; export {name}={}\"${{{name}:+:${name}}}\"",
                search_path(&top, directories)
            );
        }
    };
    export("LD_LIBRARY_PATH", &release.linker_directories);
    if merged.is_none() {
        export("LIBRARY_PATH", &release.linker_directories);
        export(
            "PATH",
            &[release.directories_named("bin"), release.directories_named("sbin")].concat(),
        );
        let needed = release.needed_prefixes.iter().map(|prefix| prefix.join("include"));
        export("CPATH", &[release.directories_named("include"), needed.collect()].concat());
        export("PKG_CONFIG_PATH", &release.pkg_config_directories());
    }
    enter += &format!(
        "; export DESTDIR={}",
        shell_quote(if merged.is_some() { Path::new("") } else { &top })
    );
    let mut script = Script::default();
    let tests = Smoke::add(&mut script, inspection, &enter)?;
    let sandbox = sandbox.clone().for_smoke_tests(inspection.request.settings)?;
    Ok(tests.findings(&inspection.run(&script, &sandbox)?, manner))
}
