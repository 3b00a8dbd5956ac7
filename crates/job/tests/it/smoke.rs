//! The `smoke` gate, which runs the commands in `verify.run`.

use crate::fixture::Library;

#[test]
fn a_smoke_test_that_hangs_times_out() {
    let mut library = Library::new();
    library.set("verify", "run = ['sleep 600']\ntimeout = \"1s\"");
    library.rejected_release().assert_failed("smoke", &["sleep 600", "verify.timeout"]);
}
