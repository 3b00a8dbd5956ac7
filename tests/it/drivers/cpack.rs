//! `package.from = "cpack"`: CPack makes the packages.

use debwright_testing::Ran;

use crate::stacks::fixture::package_field;
use crate::support::library::Library;

const LISTS: &str = r#"cmake_minimum_required(VERSION 3.16)
project(tiny VERSION 2.1.0 LANGUAGES C)
include(GNUInstallDirs)
add_library(tiny SHARED tiny.c)
set_target_properties(tiny PROPERTIES SOVERSION 1)
target_link_options(tiny PRIVATE -Wl,--no-as-needed)
install(TARGETS tiny LIBRARY COMPONENT runtime NAMELINK_COMPONENT devel)
install(FILES tiny.h TYPE INCLUDE COMPONENT devel)
set(CPACK_GENERATOR TGZ)
set(CPACK_OUTPUT_FILE_PREFIX ${CMAKE_BINARY_DIR}/dist)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_PACKAGE_VERSION 2.1.0)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME libtiny1)
set(CPACK_DEBIAN_DEVEL_PACKAGE_DEPENDS "libtiny1 (= 2.1.0)")
set(CPACK_DEBIAN_DEVEL_PACKAGE_CONTROL_EXTRA ${CMAKE_SOURCE_DIR}/postinst)
include(CPack)
"#;

#[test]
fn the_components_get_the_version_the_changelog_and_their_dependencies() {
    let library = Library::new();
    library.write("lib/CMakeLists.txt", LISTS);
    library.write("lib/postinst", "#!/bin/sh\necho own script\n");
    library.push("Package with CPack", "");
    library.sh("rm config.toml");
    let mut init = library.debwright("-c ../config.toml init --from cpack");
    Ran::of(init.current_dir(library.path("lib"))).ok().stdout_has("CPack makes the packages");

    let report = library.release("");
    assert_eq!(library.packaged_build(&report), 1918);
    let field = |package, name| package_field(&library, &report, package, name);
    assert_eq!(field("libtiny1", "Version"), "2.1.0+1918-1");
    assert!(field("libtiny1", "Depends").starts_with("libc6"));
    assert_eq!(field("tiny-devel", "Depends"), "libtiny1 (= 2.1.0+1918-1)");
    let contents = library.sh(&format!(
        "dpkg-deb -R {} devel; cd devel; md5sum --quiet -c DEBIAN/md5sums; DEBIAN/postinst
        zcat usr/share/doc/tiny-devel/changelog.Debian.gz",
        report["packages"][1]["path"]
    ));
    assert!(contents.starts_with("own script\nlib (2.1.0+1918-1) nightly"), "{contents}");
    assert_eq!(library.json(&format!("reproduce {}", report["run"]))["identical"], true);

    library.push("Stop using CPack", "sed -i /include.CPack/d CMakeLists.txt");
    library.run("release").exits(1).stderr_has("does not include(CPack)");
}
