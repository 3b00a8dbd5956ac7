//! Remotes on which the release's tag cannot be made.

use crate::support::library::Library;

#[test]
fn a_tag_that_stands_in_the_way_is_found_before_the_bump_and_the_advice_works() {
    for tag in ["tiny", "tiny/1.0.0+1918/old"] {
        let lib = Library::new();
        lib.git(&format!("tag {tag} main"));
        let advice = format!("git push origin :refs/tags/{tag}");
        assert!(lib.checked("tag").starts_with("failed"));
        lib.run("check").exits(1).stdout_has(&advice);
        for command in ["release --dry-run", "release"] {
            lib.run(command).exits(1).stderr_has(&advice);
        }
        assert!(lib.bumps().is_empty());
        lib.sh(&format!("cd lib; {advice}"));
        assert_eq!(lib.release("")["tag"], "tiny/1.0.0+1918");
    }
}

#[test]
fn a_tag_that_gets_in_the_way_during_the_release_is_named_with_the_cure() {
    let lib = Library::new();
    let ran = lib.release_meeting("before-tag", "git -C lib.git tag tiny main");
    ran.exits(1).stderr_has("the packages are published").stderr_has("rename or delete that tag");
    lib.git("tag -d tiny");
    assert_eq!(lib.release("")["run"], 1);
}

#[test]
fn a_local_remote_that_hides_tags_is_found_before_the_bump() {
    let lib = Library::new();
    lib.git("config receive.hideRefs refs/tags/");
    assert!(lib.checked("tag").starts_with("failed"));
    lib.run("release").exits(1).stderr_has("hideRefs");
    assert!(lib.bumps().is_empty());
}

#[test]
fn check_passes_no_push_that_a_hook_may_refuse_and_remembers_a_refused_tag() {
    let lib = Library::new();
    let both =
        || ["push", "tag"].map(|name| lib.checked(name).split(':').next().unwrap().to_owned());
    assert_eq!(both(), ["passed", "passed"]);
    lib.hook("update", "case $1 in refs/tags/*) echo tags are protected; exit 1; esac");
    assert_eq!(both(), ["skipped", "skipped"]);
    lib.run("check")
        .ok()
        .stdout_has("only a real push shows")
        .never_prints("Nothing stands in the way");

    lib.run("release").exits(1).stderr_has("let the release account create the tags tiny/*");
    assert!(lib.checked("tag").contains("tags are protected"));
    assert_eq!(both(), ["skipped", "failed"]);
    lib.change();
    lib.run("release").exits(1);
    assert_eq!(lib.bumps().len(), 1);
}
