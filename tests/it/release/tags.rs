//! Base versions from tags, and the version that `git describe` gives a build.

use crate::support::library::Library;

/// Returns a library whose version comes from its tags, and which has no version file.
fn with_tag(tag: &str) -> Library {
    let library = Library::quick();
    let file_keys = "file = \"versions.hpp\"\nmacro = \"TINY_BUILD\"\nbase = \"1.0.0\"";
    library.edit("config.toml", file_keys, "base = { tag = 'v{version}' }");
    library.edit("config.toml", "run = [", "run = ['echo \"is $(git describe --tags)!\"', ");
    library.set("project.tiny.commit", "land = 'push'");
    push_tag(&library, tag);
    library
}

fn push_tag(library: &Library, tag: &str) {
    library.sh(&format!("cd lib; git tag {tag}; git push -q --tags"));
}

#[test]
fn bumps_that_change_no_file_are_invisible_to_git_describe() {
    let library = with_tag("v1.4.0");
    for run in 1..=2 {
        library.release("--force");
        library.run(&format!("logs {run}")).stdout_has("is v1.4.0!");
    }
    library.sh("git -C lib pull -q");
    push_tag(&library, "v1.5.0");
    library.release("--force");
    library.run("logs 3").stdout_has("is v1.5.0!");
}

#[test]
fn a_beta_follows_a_development_version() {
    let library = with_tag("v2.0.0-dev");
    assert_eq!(library.release("")["version"], "2.0.0~~dev+1-1");
    library.change();
    push_tag(&library, "v2.0.0-beta1");
    assert_eq!(library.release("")["version"], "2.0.0~beta1+2-1");
    library.run("promote 2.0.0-dev+1 --to stable").ok();
}

#[test]
fn a_higher_tag_on_a_release_branch_is_pointed_out() {
    let library = with_tag("v1.0.0");
    library.change();
    library.sh("cd lib; git checkout -qb release; git commit -qm Release --allow-empty");
    push_tag(&library, "v2.0.0");
    library.sh("git -C lib checkout -q main");
    library.change();
    let warnings = library.release("")["warnings"].to_string();
    assert!(
        warnings.contains("the version is 1.0.0, although there is the tag v2.0.0"),
        "{warnings}"
    );
}
