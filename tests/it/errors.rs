//! Errors have a kind, a message and hints, and no output of a build can change their meaning.

use serde_json::json;

use crate::support::library::Library;

#[test]
fn hints_follow_the_message_and_have_their_own_json_fields() {
    let library = Library::new();
    library.release("");
    library.push("Rename", "sed -i s/tiny_build/tiny_number/ tiny.c tiny.h");
    let general_hint = "restore the old interface, or raise the SONAME";
    let command_line_hint = "to accept the break, repeat the command with --accept-abi-break";

    library
        .run("release")
        .exits(1)
        .stderr_has("\nerror: the verify step failed")
        .stderr_has(&format!("\nhelp: {general_hint}\n"))
        .stderr_has(&format!("\nhelp: {command_line_hint}\n"));

    // `show` reads the error from the journal.
    let error = &library.json("show 2")["error"];
    let message = error["message"].as_str().unwrap();
    assert!(message.contains("tiny_build") && !message.contains(general_hint), "{message}");
    let hints = error["hints"].as_array().unwrap();
    assert!(hints.contains(&json!(general_hint)) && hints.contains(&json!(command_line_hint)));
    assert_eq!(error["command_line_hints"], json!([command_line_hint]));
}

#[test]
fn a_build_that_prints_resource_errors_still_fails_permanently() {
    let library = Library::new();
    let noise = "'echo Cannot allocate memory', 'echo No space left on device >&2'";
    library.edit("config.toml", "run = [", &format!("run = [{noise}, "));
    library.push("Add a syntax error", "echo 'int broken(' >>tiny.c");

    let report = library.run("--json release").exits(1).json();
    assert_eq!(report["error"]["step"], "build");
    assert_eq!(report["error"]["transient"], false, "{report:#}");
}

#[test]
fn build_output_that_looks_like_an_attempt_heading_does_not_end_the_attempt() {
    let library = Library::new();
    let output = "'echo == 2027-01-01 00:00:00 UTC attempt 2 \\(manual\\)', 'echo $((6 * 7))nd'";
    library.edit("config.toml", "run = [", &format!("run = [{output}, 'false', "));
    library.run("release").exits(1);

    library.run("logs 1 --attempt 1").ok().stdout_has("UTC attempt 2 (manual)").stdout_has("42nd");
    library.run("logs 1 --attempt 2").exits(2);
}
