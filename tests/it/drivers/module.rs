//! A repository that contains only a kernel module.

use debwright_testing::{Ran, kernel_module};

use crate::support::library::Library;

#[test]
fn a_module_goes_from_init_to_a_release() {
    let library = Library::new();
    kernel_module::add(&library, "lib");
    library.push(
        "Keep only the module",
        "git rm -rqf .; mv module/* .; rmdir module; echo MIT >LICENSE",
    );
    library.sh("rm config.toml");
    let mut init = library.debwright("-c ../config.toml init");
    Ran::of(init.current_dir(library.path("lib"))).ok().stdout_has("the DKMS module tiny");

    let report = library.release("");
    let [package] = &report["packages"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(package["name"], "tiny-dkms");
    let checks = report["checks"].as_array().unwrap();
    let modules = checks.iter().find(|check| check["name"] == "modules").unwrap();
    assert_eq!(modules["status"], "passed", "{modules:#}");
    let config = format!("dpkg-deb -x {} tree; cat tree/usr/src/*/dkms.conf", package["path"]);
    let version = format!("PACKAGE_VERSION={}", report["version"]);
    assert!(library.sh(&config).contains(&version));
}
