//! A connection to an executor that fails in the middle of a job.

use super::UNRELIABLE;
use crate::support::library::Library;

/// Makes a release whose first job has this fault, and asserts that one retry succeeds.
fn release_despite_fault(fault: &str, timeout: &str) -> Library {
    let note_orphan = "[ ! -e orphans ] || [ ! -e /proc/$(cat orphans) ] || touch orphan-is-alive";
    let library = Library::with_executor(&format!("echo >>jobs\n{note_orphan}\n{UNRELIABLE}"));
    library.set("project.tiny.build", &format!("timeout = '{timeout}'"));
    library.write("fault", fault);
    assert_eq!(library.packaged_build(&library.release("")), 1918);
    assert_eq!(library.read("jobs"), "\n\n");
    library
}

#[test]
fn a_job_that_outlives_its_connection_does_not_block_the_retry() {
    let library = release_despite_fault("orphan", "1h");
    library.sh("test -e orphan-is-alive");
}

#[test]
fn a_job_whose_input_stalls_is_stopped_and_retried() {
    release_despite_fault("stalls", "8s");
}
