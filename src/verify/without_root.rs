//! As much of the install test as can be done on this machine without installing anything.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::install::Smoke;
use super::load::{Load, search_path};
use super::script::{Script, quote};
use super::{Bench, NO_SMOKE, relations, skip_all};
use crate::base::process::{SYSTEM_PATH, find_in};
use crate::model::Check;

pub const NEEDS_ROOT: [&str; 3] = ["install", "upgrade", "purge"];
pub const NO_ROOT: &str = "dpkg and maintainer scripts run only in a root, and none is configured";

/// Why the load test cannot run on this machine.
pub fn no_loader() -> Option<&'static str> {
    let is_musl = std::fs::read_dir("/lib")
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.file_name().to_string_lossy().starts_with("ld-musl-"));
    let is_glibc = find_in(SYSTEM_PATH, "ldd").is_some()
        && (!is_musl || Path::new("/etc/ld.so.cache").exists());
    (!is_glibc).then_some("this machine lacks glibc's ldd")
}

pub fn test(bench: &Bench, log: &mut dyn FnMut(&str)) -> Result<Vec<Check>> {
    let mut checks = skip_all(&NEEDS_ROOT, NO_ROOT);
    let ours = relations::architecture(Path::new("/"));
    if let Some(why) = bench.new.foreign_to(ours.as_deref(), "this machine") {
        checks.extend(skip_all(&["load", "smoke"], &why));
        return Ok(checks);
    }
    if let Some(why) = no_loader() {
        checks.extend(skip_all(&["load"], why));
    } else {
        let mut script = Script::default();
        // A relative path, because the loader's search path cannot hold every folder name.
        let load = Load::add(&mut script, &bench.new, &Path::new(".").join(&bench.new.tree));
        let transcript = script.run(&bench.host, bench.request)?;
        transcript.log(log);
        checks.push(load.check(&transcript, "unpacked"));
    }
    match bench.request.project.verify.run.is_empty() {
        true => checks.extend(skip_all(&["smoke"], NO_SMOKE)),
        false => checks.push(smoke(bench, log)?),
    }
    Ok(checks)
}

/// Runs `verify.run` with the files in their places if the sandbox can put them there. In any case
/// the search paths of the shell, the loader, the compiler and pkg-config lead to them.
fn smoke(bench: &Bench, log: &mut dyn FnMut(&str)) -> Result<Check> {
    let (release, scratch) = (&bench.new, bench.request.scratch);
    crate::base::fs::create_dir(&scratch.join("smoke"), 0o700)?;
    let merged = bench.host.with_files_of(&scratch.join(&release.tree), bench.request.stop)?;
    let (sandbox, top, manner) = match &merged {
        Some(merged) => (merged, PathBuf::from("/"), "with the packages' files in place"),
        None => (
            &bench.host,
            bench.host.work().join(&release.tree),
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
    let tests = Smoke::add(&mut script, bench, &enter);
    let transcript = script.run(sandbox, bench.request)?;
    transcript.log(log);
    Ok(tests.check(&transcript, manner))
}
