//! The `depends` gate, which checks the `Depends` field.

use crate::fixture::Library;

#[test]
fn a_dependency_that_the_host_lacks_is_a_warning() {
    let mut library = Library::new();
    library.set("package", "depends = [\"tiny-firmware\"]");
    library.release().assert_warned("depends", &["tiny-firmware"]);
}
