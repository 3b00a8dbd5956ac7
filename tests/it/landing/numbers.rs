//! The base version from a tag or a file, and the number in any file or in none.

use crate::support::library::Library;

const HEADER_KEYS: &str = "file = \"versions.hpp\"\nmacro = \"TINY_BUILD\"\nbase = \"1.0.0\"";

fn with_version(keys: &str) -> Library {
    let lib = Library::quick();
    lib.edit("config.toml", HEADER_KEYS, keys);
    lib
}

#[test]
fn with_no_file_the_nearest_tag_gives_the_base_and_the_bump_changes_nothing() {
    let lib = with_version("base = { tag = 'v{version}' }");
    lib.run("release").exits(1).stderr_has("has no tag like v{version}");
    lib.git("tag v1.9 main");
    lib.push("Ask the build", "sed -i 's/^cc /cc -DTINY_BUILD=$DEBWRIGHT_BUILD /' build.sh");
    // A newer tag of an older series, one that the branch lacks, and some that are no versions.
    lib.sh("cd lib; git tag -am Ten v1.10; git checkout -qb old main^; git commit -qm Fix --allow-empty
        git tag v1.9.1; git checkout -q main; git merge -q --no-ff -m Merge old; git tag vendor-3; git tag v2-broken
        git checkout -qb next; git commit -qm Next --allow-empty; git tag v3.0.0; git checkout -q main
        git push -q --tags origin main");
    assert_eq!(lib.checked("header"), "passed: there is no header; the base version is 1.10.0");
    let first = lib.release("");
    assert_eq!((first["version"].as_str(), lib.packaged_build(&first)), (Some("1.10.0+1-1"), 1));
    assert_eq!(lib.git("diff main debwright/tiny"), "");
    assert_eq!(lib.json("release")["outcome"], "unchanged");

    for (tag, version) in [("v2.0.0-rc1", "2.0.0~rc1+2-1"), ("v2.0.0", "2.0.0+3-1")] {
        lib.git(&format!("tag {tag} main"));
        assert_eq!(lib.release("")["version"], version);
    }
}

#[test]
fn the_number_and_the_base_stand_in_files_that_are_not_c() {
    let lib = with_version(
        r"file = 'VERSION'
        pattern = '^BUILD=(\d+)$'
        base = { file = 'CMakeLists.txt', pattern = 'tiny VERSION ([0-9.]+)' }",
    );
    lib.write("lib/VERSION", "\u{feff}BUILD=0099\r\nOTHER=99\r\n");
    lib.write(
        "lib/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.5)\nproject(tiny VERSION 4.5.6.7)\n",
    );
    lib.push("Move the version", "");
    assert_eq!(lib.release("")["version"], "4.5.6.7+100-1");
    lib.sh("git -C lib pull -q");
    assert_eq!(lib.read("lib/VERSION"), "\u{feff}BUILD=0100\r\nOTHER=99\r\n");
    assert_eq!(lib.json("release")["outcome"], "unchanged");
    lib.push("Only the number", "sed -i s/0100/0200/ VERSION");
    assert_eq!(lib.json("release")["outcome"], "unchanged");

    lib.edit("config.toml", "tiny VERSION", "VERSION");
    lib.run("release").exits(1).stderr_has("CMakeLists.txt:1, CMakeLists.txt:2");
    lib.push("Lose the number", "echo >VERSION");
    lib.run("release").exits(1).stderr_has("VERSION: the pattern").stderr_has("matches nothing");
    assert_eq!(lib.bumps().len(), 1);
}

#[test]
fn keys_that_do_not_fit_together_are_refused_with_their_line() {
    let lib = Library::new();
    let config = lib.read("config.toml");
    for (keys, commit, message) in [
        ("base = ''", "", "fill in version.base"),
        ("base = { tag = 'v1' }", "", "must contain {version} once"),
        ("base = { tag = '{version}', file = 'V' }", "", "the base must be a version such as"),
        ("base = { file = 'V', pattern = '(' }", "", "not a valid regex"),
        ("base = { file = 'V', pattern = '.*' }", "", "has 0 groups"),
        ("base = { file = '../V', pattern = '(.*)' }", "", "not a path inside the repository"),
        ("base = { macros = ['A', 'B', 'C'] }", "", "needs the key `file`"),
        ("base = '1.0.0'\nmacro = 'N'", "", "needs the key `file`"),
        ("base = '1.0.0'\nfile = 'V'", "", "needs the key `macro`"),
        ("base = '1.0.0'\nfile = 'V'\npattern = '('", "", "not a valid regex"),
        ("base = '1.0.0'\nfile = 'V'\npattern = '(a)(b)'", "", "has 2 groups"),
        ("base = '1.0.0'\nfile = 'V'\npattern = '(1)'\nmacro = 'N'", "", "keep one"),
        ("base = '1.0.0'", "land = 'review'", "a review needs version.file"),
        (HEADER_KEYS, "land = 'beside'", "aside"),
        (HEADER_KEYS, "review_timeout = '1h'", "no effect without land"),
        (HEADER_KEYS, "land = 'review'\nreview_ref = 'bump'", "not a ref for a review"),
    ] {
        lib.write("config.toml", config.replace(HEADER_KEYS, keys));
        lib.set("project.tiny.commit", commit);
        lib.run("check").exits(2).stderr_has("config.toml:").stderr_has(message);
    }
}
