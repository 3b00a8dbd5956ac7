//! A link to an executor that fails in the middle of a job.

use super::UNRELIABLE;
use crate::support::library::Library;

/// A release whose first job meets this fault. The second job is the retry.
fn release_through(fault: &str, timeout: &str) -> Library {
    let library = Library::through(&format!("echo >>jobs\n{UNRELIABLE}"));
    library.set("project.tiny.build", &format!("timeout = '{timeout}'"));
    library.write("fault", fault);
    assert_eq!(library.packaged_build(&library.release("")), 1918);
    assert_eq!(library.read("jobs"), "\n\n");
    library
}

#[test]
fn a_job_that_outlives_its_link_does_not_hold_up_the_retry() {
    let library = release_through("orphan", "1h");
    library.sh("test -e /proc/$(cat orphans)");
}

#[test]
fn a_job_that_gets_no_more_input_is_ended_and_tried_again() {
    release_through("stalls", "8s");
}
