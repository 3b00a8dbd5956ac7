//! Base versions from a tag or a file, and build numbers in any kind of file or in no file.

use crate::support::library::Library;

const HEADER_KEYS: &str = "file = \"versions.hpp\"\nmacro = \"TINY_BUILD\"\nbase = \"1.0.0\"";

/// Creates a project with these keys in its `version` table.
fn with_version(keys: &str) -> Library {
    let library = Library::quick();
    library.edit("config.toml", HEADER_KEYS, keys);
    library
}

#[test]
fn without_a_version_file_the_nearest_tag_gives_the_base_and_the_bump_is_empty() {
    let library = with_version("base = { tag = 'v{version}' }");
    library.run("release").exits(1).stderr_has("has no tag like v{version}");
    library.git("tag v1.9 main");
    library.push("Ask the build", "sed -i 's/^cc /cc -DTINY_BUILD=$DEBWRIGHT_BUILD /' build.sh");
    // Besides v1.10, create a newer tag of an older series, a tag that is not on the branch, and
    // tags that are not versions.
    library.sh("cd lib; git tag -am Ten v1.10; git checkout -qb old main^; \
        git commit -qm Fix --allow-empty
        git tag v1.9.1; git checkout -q main; git merge -q --no-ff -m Merge old; \
        git tag vendor-3; git tag v2-broken
        git checkout -qb next; git commit -qm Next --allow-empty; git tag v3.0.0; \
        git checkout -q main
        git push -q --tags origin main");
    assert_eq!(
        library.check_result("header"),
        "passed: no file stores the build number; the base version is 1.10.0"
    );
    let first = library.release("");
    assert_eq!(first["version"], "1.10.0+1-1");
    assert_eq!(library.packaged_build(&first), 1);
    assert_eq!(library.git("diff main debwright/tiny"), "");
    assert_eq!(library.json("release")["outcome"], "unchanged");

    for (tag, version) in [("v2.0.0-rc1", "2.0.0~rc1+2-1"), ("v2.0.0", "2.0.0+3-1")] {
        library.git(&format!("tag {tag} main"));
        assert_eq!(library.release("")["version"], version);
    }
}

#[test]
fn the_build_number_and_the_base_version_can_be_in_files_other_than_c_headers() {
    let library = with_version(
        r"file = 'VERSION'
        pattern = '^BUILD=(\d+)$'
        base = { file = 'CMakeLists.txt', pattern = 'tiny VERSION ([0-9.]+)' }",
    );
    library.write("lib/VERSION", "\u{feff}BUILD=0099\r\nOTHER=99\r\n");
    library.write(
        "lib/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.5)\nproject(tiny VERSION 4.5.6.7)\n",
    );
    library.push("Move the version", "");
    assert_eq!(library.release("")["version"], "4.5.6.7+100-1");
    library.sh("git -C lib pull -q");
    assert_eq!(library.read("lib/VERSION"), "\u{feff}BUILD=0100\r\nOTHER=99\r\n");
    assert_eq!(library.json("release")["outcome"], "unchanged");
    library.push("Only the number", "sed -i s/0100/0200/ VERSION");
    assert_eq!(library.json("release")["outcome"], "unchanged");

    library.edit("config.toml", "tiny VERSION", "VERSION");
    library.run("release").exits(1).stderr_has("CMakeLists.txt:1, CMakeLists.txt:2");
    library.push("Lose the number", "echo >VERSION");
    library
        .run("release")
        .exits(1)
        .stderr_has("VERSION: the pattern")
        .stderr_has("matches nothing");
    assert_eq!(library.bumps().len(), 1);
}

#[test]
fn invalid_version_and_commit_keys_are_rejected_with_their_line() {
    let library = Library::new();
    let config = library.read("config.toml");
    for (version_keys, commit_keys, message) in [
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
        library.write("config.toml", config.replace(HEADER_KEYS, version_keys));
        library.set("project.tiny.commit", commit_keys);
        library.run("check").exits(2).stderr_has("config.toml:").stderr_has(message);
    }
}
