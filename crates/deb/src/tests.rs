//! Tests of behaviour that only a release uses, and that `debwright pack` therefore cannot show.

use std::collections::BTreeMap;

use debwright_base::stop::Stop;
use debwright_model::Channel;

use crate::*;

fn config(keys: &str) -> Package {
    let required = "maintainer = 'Team <team@example.com>'\ndescription = 'Example'";
    toml::from_str(&format!("{required}\n{keys}")).unwrap()
}

#[test]
fn preflight_lists_missing_files_and_a_missing_dpkg() {
    let config = config("license_file = 'TERMS'\npackages.libgpu1.scripts.postinst = 'hook'");
    assert_eq!(preflight(&config, &TargetName::default(), Path::new("/"), &|_| true), []);
    let problems =
        preflight(&config, &TargetName::default(), tempfile::tempdir().unwrap().path(), &|_| false);
    assert_eq!(problems.len(), 3, "{problems:?}");
    for (problem, words) in problems.iter().zip(["TERMS", "scripts.postinst", "dpkg's database"]) {
        assert!(problem.to_text().contains(words), "{problem}");
    }
}

#[test]
fn likely_names_follow_the_config() {
    let project = "GPU".parse().unwrap();
    assert_eq!(likely_names(&project, &config("split = false")), ["gpu"]);
    let names = likely_names(&project, &config("packages.libgpu1.name = 'acme1'"));
    let has = |name: &str| names.iter().any(|known| known == name);
    assert!(has("acme1") && has("libgpu-dev") && has("libgpu2") && !has("libgpu1"), "{names:?}");
}

#[test]
fn changes_are_wrapped_and_old_entries_are_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let staging = directory.path().join("stage");
    let config = config("split = false");
    std::fs::create_dir(&staging).unwrap();
    std::os::unix::fs::symlink("/build/stage/file", staging.join("link")).unwrap();
    let mut baseline = Baseline::default();
    for build in 1..=docs::MAX_ENTRIES + 1 {
        let packed = Packing::new(&Request {
            project: &"gpu".parse().unwrap(),
            config: &config,
            staging: &staging,
            out: &directory.path().join("out"),
            source_directory: directory.path(),
            version: &format!("1.0+{build}-1").parse().unwrap(),
            time: "2026-03-01T03:00:00Z".parse().unwrap(),
            channel: &Channel::default(),
            changes: &["word ".repeat(16), " ".into(), "one\n -- line".into()],
            system_directory: Path::new("/"),
            dependencies: &UnpackedDependencies::default(),
            has_dependants: false,
            target: &TargetName::default(),
            vendor: Vendor::default(),
            build_dirs: &["/build".into()],
            staged_capabilities: &BTreeMap::new(),
            limits: None,
            stop: &Stop::default(),
        })
        .and_then(|packing| packing.write(&baseline))
        .unwrap();
        assert!(packed.warnings[0].contains("points to /build/stage/file"));
        baseline = Baseline::new(&[packed.packages[0].path.clone()], &[]).unwrap();
    }
    let entries = docs::entries(&baseline.changelog);
    assert_eq!(entries.last().unwrap().0.to_string(), "1.0+2-1");
    let newest = format!(
        "gpu (1.0+31-1) nightly; urgency=medium\n\n  *{}\n    word\n  * one -- line\n\n \
         -- Team <team@example.com>  Sun, 01 Mar 2026 03:00:00 +0000\n",
        " word".repeat(15)
    );
    assert_eq!(entries[0].1, newest);
}
