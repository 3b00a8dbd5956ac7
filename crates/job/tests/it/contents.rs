//! The `contents` gate, which checks the paths that packaged files refer to.

use crate::develop::ship_pkg_config_module;
use crate::fixture::Library;

#[test]
fn a_build_directory_in_a_pkg_config_module_is_rejected() {
    let mut library = Library::new();
    ship_pkg_config_module(&library, "/usr", "Libs: -ltiny\nCflags: -I$PWD/generated");
    library.rejected_release().assert_failed("contents", &["tiny.pc refers to a build directory"]);
}
