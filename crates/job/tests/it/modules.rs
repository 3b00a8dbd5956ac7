//! The `modules` gate, with the host's dkms and kernel headers.

use debwright_testing::kernel_module;

use crate::fixture::Library;

#[test]
fn a_module_is_built_against_the_installed_headers() {
    let mut library = Library::new();
    library.release().assert_skipped("modules", &["no DKMS module"]);

    kernel_module::add(&library, "lib");
    library.release().assert_passed("modules", &["dkms builds tiny 1.0 for "]);

    library.append("lib/module/include/tiny.h", "#error no such interface\n");
    let fragments = ["dkms does not build tiny 1.0 for ", "no such interface"];
    library.rejected_release().assert_failed("modules", &fragments);

    library.set("verify", "kernels = ['linux-headers-unheard-of']");
    let fragments = ["this machine lacks linux-headers-unheard-of"];
    library.rejected_release().assert_failed("modules", &fragments);
}
