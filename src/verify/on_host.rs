//! As much of the install test as can be done on this machine without installing anything.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::gate::Gate;
use super::inspection::Inspection;
use super::install::Smoke;
use super::load::{Load, search_path};
use super::relations;
use super::script::{Script, quote};
use super::words::skip_all;
use crate::model::Check;

pub fn test(inspection: &Inspection, log: &mut dyn FnMut(&str)) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    let ours = relations::architecture(Path::new("/"));
    if let Some(why) = inspection.new.foreign_to(ours.as_deref(), "this machine") {
        return Ok(skip_all(&[Gate::Load, Gate::Smoke], &why));
    }
    if inspection.gates.contains(&Gate::Load) {
        let mut script = Script::default();
        // A relative path, because the loader's search path cannot hold every folder name.
        let load =
            Load::add(&mut script, &inspection.new, &Path::new(".").join(&inspection.new.tree));
        let transcript = inspection.run(&script, &inspection.host)?;
        transcript.log(log);
        checks.push(load.check(&transcript, "unpacked"));
    }
    if inspection.gates.contains(&Gate::Smoke) {
        checks.push(smoke(inspection, log)?);
    }
    Ok(checks)
}

/// Runs `verify.run` with the files in their places if the sandbox can put them there. In any case
/// the search paths of the shell, the loader, the compiler and pkg-config lead to them.
fn smoke(inspection: &Inspection, log: &mut dyn FnMut(&str)) -> Result<Check> {
    let (release, scratch) = (&inspection.new, inspection.request.scratch);
    crate::base::fs::create_dir(&scratch.join("smoke"), 0o700)?;
    let merged =
        inspection.host.with_files_of(&scratch.join(&release.tree), inspection.request.stop)?;
    let (sandbox, top, manner) = match &merged {
        Some(merged) => (merged, PathBuf::from("/"), "with the packages' files in place"),
        None => (
            &inspection.host,
            inspection.host.work().join(&release.tree),
            "with the packages only on the search paths",
        ),
    };
    let mut enter = String::from("cd smoke");
    let mut export = |name: &str, folders: &[PathBuf]| {
        if !folders.is_empty() {
            enter +=
                &format!("; export {name}={}\"${{{name}:+:${name}}}\"", search_path(&top, folders));
        }
    };
    export("LD_LIBRARY_PATH", &release.linker_folders);
    if merged.is_none() {
        export("LIBRARY_PATH", &release.linker_folders);
        export("PATH", &[release.folders_named("bin"), release.folders_named("sbin")].concat());
        export("CPATH", &release.folders_named("include"));
        export("PKG_CONFIG_PATH", &release.folders_named("pkgconfig"));
    }
    enter +=
        &format!("; export DESTDIR={}", quote(if merged.is_some() { Path::new("") } else { &top }));
    let mut script = Script::default();
    let tests = Smoke::add(&mut script, inspection, &enter);
    let transcript = inspection.run(&script, sandbox)?;
    transcript.log(log);
    Ok(tests.check(&transcript, manner))
}
