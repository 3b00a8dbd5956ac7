//! `bisect`.

use crate::stacks::fixture::{PAIR, stack};
use crate::support::library::Library;

/// Prints the library's build number, in the sandbox of the smoke tests.
const PRINT_BUILD: &str = r#"echo 'int tiny_build(void), printf(const char *, ...);
int main() { printf("%d", tiny_build()); }' | cc -xc - -ltiny -o ask"#;

/// Returns a library with the releases 1918 to 1924, each with one commit.
fn with_releases() -> Library {
    let library = Library::quick();
    for build in 1918..=1924 {
        library.push(&format!("Prepare {build}"), "echo '// more' >>tiny.c");
        library.release("");
    }
    library
}

fn write_test(library: &Library, condition: &str) {
    library.write("test.sh", format!("#!/bin/sh -e\n{PRINT_BUILD}\nbuild=$(./ask)\n{condition}\n"));
}

#[test]
fn the_first_bad_release_is_found_without_a_build_or_a_run() {
    let library = with_releases();
    library.sh("rm -r lib.git");
    write_test(&library, "test $build -lt $1");
    let result = library.json("bisect --good 1918 --bad nightly -- ./test.sh 1922");
    assert_eq!(result["first_bad"], "1.0.0+1922-1");
    assert_eq!(result["last_good"], "1.0.0+1921-1");
    assert_eq!(result["changes"].as_array().map(Vec::len), Some(1));
    assert_eq!(result["changes"][0]["summary"], "Prepare 1922");
    assert_eq!(library.json("history")["runs"][0]["run"], 7);

    let _daemon = library.daemon();
    write_test(&library, "test $build != 1920 || exit 125; test $build -lt 1920");
    library
        .run("bisect --good 1918 --bad 1924 -- ./test.sh")
        .ok()
        .stderr_has("1.0.0+1920-1 is skipped")
        .stdout_has("first bad release of tiny is 1.0.0+1921-1")
        .stdout_has("could not be tested")
        .stdout_has("Prepare 1920");

    for (arguments, status, message) in [
        ("--good 1918 --bad 1924 -- true", 1, "is not bad"),
        ("--good 1918 --bad 1924 -- false", 1, "is not good"),
        ("--good 1918 --bad 1924 -- no-such-program", 1, "no-such-program: not found"),
        ("--good 1924 --bad 1918 -- true", 2, "must be older"),
        ("--good 1918 --bad 1924 -- ./missing.sh", 2, "cannot read the script"),
        ("--good 1918 --bad 1924 --executor none -- true", 2, "[executor.none]"),
    ] {
        library.run(&format!("bisect {arguments}")).exits(status).stderr_has(message);
    }
}

#[test]
fn each_release_gets_the_dependencies_that_it_was_built_against() {
    let library = stack(&PAIR);
    for build in 101..=104 {
        library.push_in("bottom", &format!("Prepare {build}"), "echo '// more' >>bottom.c");
        library.json("release --all");
    }
    library.executor("far", "echo job >>jobs; exec \"$@\"");
    library.write(
        "test.sh",
        "echo 'int app_call(void); int main() { return app_call() > 102; }' | cc -xc - -lapp
         ./a.out",
    );

    let result = library
        .run("--json bisect --project app --good 101 --bad 104 --executor far -- ./test.sh")
        .ok()
        .never_prints("skipped")
        .json();
    assert_eq!(result["first_bad"], "1.0.0+103-1", "{result:#}");
    assert_eq!(result["changes"][0]["project"], "bottom");
    assert_eq!(result["changes"][0]["summary"], "Prepare 103");
    assert!(library.read("jobs").contains("job"));
}
