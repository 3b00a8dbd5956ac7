//! Tests that a job can run from its spec and its inputs alone.

use std::sync::Arc;

use anyhow::Result;
use debwright_base::stop::Stop;
use debwright_deb::roots::LocalArchive;
use debwright_deb::{Archive, Identity};
use debwright_model::CheckStatus;
use serde_json::json;

use crate::build::BuildDirs;
use crate::remote::Tree;
use crate::*;

/// The inputs of a first release with one source file.
struct KiteInputs<'a> {
    archive: LocalArchive<'a>,
}

impl Inputs for KiteInputs<'_> {
    fn check_out(&self, directories: &BuildDirs) -> Result<()> {
        directories.reset()?;
        Ok(std::fs::write(directories.source.join("kite.c"), "int kite_fly(void) { return 1; }")?)
    }

    fn source_tree(&self) -> Result<Arc<Tree>> {
        unreachable!("only an executor asks for the listing")
    }

    fn predecessors(&self, _: &Identity) -> Result<Predecessors> {
        Ok(Predecessors::default())
    }

    fn archive(&self) -> &dyn Archive {
        &self.archive
    }
}

#[test]
fn a_spec_that_went_through_json_gives_verified_packages() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let build = r#"mkdir -p "$DESTDIR$LIBDIR"
        cc -shared -fPIC -Wl,-soname,libkite.so.1 -o "$DESTDIR$LIBDIR/libkite.so.1" kite.c"#;
    let json = json!({
        "version": "1.0.0+7-1", "build": 7, "time": "2026-03-01T03:00:00Z", "channel": "nightly",
        "changelog": [], "commit": "a", "source_commit": "b", "has_separate_header_checkout": false,
        "recipe": {
            "build": { "run": [build] },
            "package": { "maintainer": "Team <team@example.com>", "description": "Kite" },
        },
        "config_directory": path(""), "baseline": null, "abi_breaks": {},
        "compiles_everything": false, "output_directory": path("out"), "environment": {},
        "reuses_staging": false, "keeps_staging": false,
        "has_dependants": false, "dependencies_directory": path("needs"),
        "verify": {
            "project": "kite", "settings": { "timeout": "40days 90s" },
            "is_published": false, "accept": "Nothing",
            "scratch": path("scratch"), "work": path("work"),
            "accepted_earlier": [], "dependencies": [],
            "sandbox": {
                "project": "kite", "environment": "Host", "read_only": [], "network": false,
                "cache": path("cache"), "private": [], "is_enabled": true,
                "is_for_unreviewed_code": false,
            },
        },
    });
    let first: JobSpec = serde_json::from_value(json).unwrap();
    let second: JobSpec = serde_json::from_value(serde_json::to_value(&first).unwrap()).unwrap();
    assert_eq!(second.verify.settings.timeout, first.verify.settings.timeout);

    let stop = Stop::default();
    let gates = &first.verify;
    let archive_cache = path("archive");
    let archive = LocalArchive::of(&gates.sandbox, Some(&archive_cache), &stop);
    let inputs = KiteInputs { archive };
    let job = Job::new(second, &inputs, &stop).unwrap();
    job.build(&inputs, &mut |_| Ok(())).unwrap();
    let packages = job.package(&inputs).unwrap().packages;
    assert_eq!(packages[0].path.parent(), Some(&*path("out")));
    let verdict =
        gates.run(&[gates::LOAD.to_owned()], &packages, &inputs, &stop, &mut |_| {}).unwrap();
    assert_eq!((&*packages[0].name, verdict.checks[0].status), ("libkite1", CheckStatus::Passed));
}
