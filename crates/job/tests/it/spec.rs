//! A job needs nothing but its spec and its inputs.

use debwright_base::stop::Stop;
use debwright_deb::roots::LocalArchive;
use debwright_job::{Job, JobSpec, gates};
use debwright_model::CheckStatus;
use debwright_testing::TestDir;
use serde_json::json;

use crate::fixture::DirectoryInputs;

#[test]
fn a_job_runs_from_a_spec_that_was_serialized_as_json() {
    let directory = TestDir::default();
    directory.write("kite/kite.c", "int kite_fly(void) { return 1; }");
    let path = |name: &str| directory.path(name);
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
            "has_build_environment": true, "version_macros": [],
            "sandbox": {
                "project": "kite", "environment": "Host", "read_only": [], "network": false,
                "cache": path("cache"), "private": [], "is_enabled": true,
                "is_for_unreviewed_code": false, "compiler_variables": [],
            },
        },
    });
    let original: JobSpec = serde_json::from_value(json).unwrap();
    let copy: JobSpec = serde_json::from_value(serde_json::to_value(&original).unwrap()).unwrap();
    assert_eq!(copy.verify.settings.timeout, original.verify.settings.timeout);

    let stop = Stop::default();
    let verify = &original.verify;
    let archive_cache = path("archive");
    let archive = LocalArchive::of(&verify.sandbox, Some(&archive_cache), &stop);
    let inputs = DirectoryInputs {
        sources: path("kite"),
        baseline: &[],
        descriptions: path("abi"),
        archive,
    };
    let job = Job::new(copy, &inputs, &stop).unwrap();
    job.build(&inputs, &mut |_| Ok(())).unwrap();
    let packages = job.package(&inputs).unwrap().packages;
    assert_eq!(packages[0].path.parent(), Some(&*path("out")));

    let verdict =
        verify.run(&[gates::LOAD.to_owned()], &packages, &inputs, &stop, &mut |_| {}).unwrap();
    assert_eq!(packages[0].name, "libkite1");
    assert_eq!(verdict.checks[0].status, CheckStatus::Passed);
}
