//! No command silently replaces a lost repository or key.

use super::*;

/// Returns a repository with `tool 1` in two channels. `tool_2.deb` is built but not added, and
/// the next `after_publish` creates the file `synced`.
fn with_two_channels() -> Scratch {
    let scratch = repository("after_publish = 'touch synced'");
    add(&scratch, "tool", "1");
    scratch.run("promote 1 --to stable").ok();
    build_deb(&scratch, "tool", "2", "");
    scratch.sh("rm synced");
    scratch
}

#[test]
fn a_vanished_repository_is_neither_recreated_nor_synced_without_force() {
    let scratch = with_two_channels();
    scratch.sh("rm -r apt");
    for command in
        ["repo add tool_2.deb", "repo sync", "repo prune", "repo sign", "repo list", "rollback"]
    {
        scratch.run(command).exits(1).stderr_has("has vanished").stderr_has("nightly, stable");
    }
    assert!(!scratch.path("apt").exists());
    assert!(!scratch.path("synced").exists());

    scratch.run("repo sign --force").ok().stderr_has("has vanished");
    scratch.run("repo add tool_2.deb").ok();
}

#[test]
fn no_new_key_is_generated_for_an_existing_repository() {
    let scratch = with_two_channels();
    let before = snapshot(&scratch);
    scratch.sh("rm -r state");
    for command in ["repo add tool_2.deb", "repo sign --force", "rollback"] {
        scratch.run(command).exits(1).stderr_has("apt.asc is missing");
    }
    assert!(!scratch.path("state/keys").exists());
    assert_eq!(snapshot(&scratch), before);
}
