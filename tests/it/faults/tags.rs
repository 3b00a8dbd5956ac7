//! Remotes on which the release's tag cannot be created.

use crate::support::library::Library;

#[test]
fn a_conflicting_tag_is_found_before_the_bump_and_the_hint_works() {
    for tag in ["tiny", "tiny/1.0.0+1918/old"] {
        let library = Library::new();
        library.git(&format!("tag {tag} main"));
        let advice = format!("git push origin :refs/tags/{tag}");
        assert!(library.check_result("tag").starts_with("failed"));
        library.run("check").exits(1).stdout_has(&advice);
        for command in ["release --dry-run", "release"] {
            library.run(command).exits(1).stderr_has(&advice);
        }
        assert!(library.bumps().is_empty());
        library.sh(&format!("cd lib; {advice}"));
        assert_eq!(library.release("")["tag"], "tiny/1.0.0+1918");
    }
}

#[test]
fn a_conflicting_tag_that_appears_during_the_release_is_reported_with_a_hint() {
    let library = Library::new();
    let ran = library.release_with_script_at("before-tag", "git -C lib.git tag tiny main");
    ran.exits(1).stderr_has("the packages are published").stderr_has("rename or delete that tag");
    library.git("tag -d tiny");
    assert_eq!(library.release("")["run"], 1);
}

#[test]
fn a_local_remote_that_hides_tags_is_found_before_the_bump() {
    let library = Library::new();
    library.git("config receive.hideRefs refs/tags/");
    assert!(library.check_result("tag").starts_with("failed"));
    library.run("release").exits(1).stderr_has("hideRefs");
    assert!(library.bumps().is_empty());
}

#[test]
fn check_skips_pushes_that_a_hook_may_refuse_and_remembers_a_refused_tag() {
    let library = Library::new();
    let push_and_tag_statuses = || {
        ["push", "tag"].map(|name| library.check_result(name).split(':').next().unwrap().to_owned())
    };
    assert_eq!(push_and_tag_statuses(), ["passed", "passed"]);
    library.hook("update", "case $1 in refs/tags/*) echo tags are protected; exit 1; esac");
    assert_eq!(push_and_tag_statuses(), ["skipped", "skipped"]);
    library
        .run("check")
        .ok()
        .stdout_has("only a real push shows")
        .never_prints("Nothing stands in the way");

    library.run("release").exits(1).stderr_has("let the release account create the tags tiny/*");
    assert!(library.check_result("tag").contains("tags are protected"));
    assert_eq!(push_and_tag_statuses(), ["skipped", "failed"]);
    library.change();
    library.run("release").exits(1);
    assert_eq!(library.bumps().len(), 1);
}
