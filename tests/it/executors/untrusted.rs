//! The results of a job on an executor are validated before they are used.

use crate::support::library::Library;

#[test]
fn nothing_that_was_tampered_with_is_published() {
    let library =
        Library::with_executor(r#"exec 3<&0; python3 tamper.py $(cat change) < <("$@" <&3)"#);
    library.write("tamper.py", include_str!("tamper.py"));
    for (change, fragment) in [
        ("name", "its name is not a valid package name"),
        ("hash", "the file does not have the announced hash"),
        ("size", "does not have the announced size"),
        ("content", "the file contains libtiny"),
        ("request", "a file that is not meant for it"),
        ("description", "an unexpected message"),
        ("endless", "over the limit"),
        ("cut", "without a result"),
        ("verdict", "has not answered with the checks"),
    ] {
        library.write("change", change);
        library.run("release").exits(1).stderr_has(fragment).stderr_has("(far)");
        assert_eq!(
            library.sh("find . -name 'planted*' -o -name 'libc6*' -o -name pool"),
            "",
            "{change}"
        );
    }
    library.write("change", "none");
    assert_eq!(library.packaged_build(&library.release("")), 1918);
}

#[test]
fn a_job_gets_and_stores_abi_descriptions_through_the_daemon() {
    let library = Library::with_executor(r#"exec "$@""#);
    library.push("Add a flag", "echo '#define TINY_FLAG FROM_ENV' >>tiny.h");
    library.set("project.tiny.build", "env.CPPFLAGS = '-DFROM_ENV=1'");
    library.release("");
    assert_eq!(library.sh("ls state/abi/tiny | wc -l"), "1");

    // Only the stored description has the old value.
    library.edit("config.toml", "FROM_ENV=1", "FROM_ENV=2");
    library.run("release --force").exits(1).stderr_has("its value changed from 1 to 2");
}
