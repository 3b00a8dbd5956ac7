//! How debwright's default compiler flags combine with a project's own flags.

use serde_json::json;

use crate::support::library::Library;

/// Creates a CMake project with `-Wall -Werror`. `settings` go into `CMakeLists.txt`, `code` goes
/// before the library's source, and `args` are the items of `build.args`.
fn strict_project(settings: &str, code: &str, args: &str) -> Library {
    let lib = Library::new();
    let lists = format!(
        "cmake_minimum_required(VERSION 3.13)\n\
         project(tiny C)\n\
         {settings}\n\
         add_compile_options(-Wall -Werror)\n\
         add_library(tiny SHARED tiny.c)\n\
         set_target_properties(tiny PROPERTIES SOVERSION 1)\n\
         install(TARGETS tiny)\n"
    );
    let source = format!("{code}\n{}", lib.read("lib/tiny.c"));
    lib.use_build_system(&[("CMakeLists.txt", &lists), ("tiny.c", &source)], args);
    lib
}

#[test]
fn a_project_keeps_its_own_fortify_level_and_the_rest_of_the_hardening() {
    let flag_check = "#if _FORTIFY_SOURCE != 3 || !__SSP_STRONG__\n#error flags\n#endif";
    for (settings, code, args) in [
        ("add_compile_definitions(_FORTIFY_SOURCE=3)", "", ""),
        ("", "#define _FORTIFY_SOURCE 3", ""),
        ("", "", "'-DCMAKE_C_FLAGS=-Werror -D_FORTIFY_SOURCE=3'"),
    ] {
        let report = strict_project(settings, &format!("{code}\n{flag_check}"), args).release("");
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn the_date_macros_build_with_all_flags_and_are_reproducible() {
    let code =
        "#if _FORTIFY_SOURCE < 2\n#error flags\n#endif\nconst char *tiny_time = __DATE__ __TIME__;";
    let lib = strict_project("", code, "");
    assert_eq!(lib.release("")["warnings"], json!([]));
    assert_eq!(lib.json("reproduce 1")["identical"], true);
}

#[test]
fn a_default_flag_that_causes_an_error_is_dropped_with_a_warning() {
    let lib =
        strict_project("", "#include <unistd.h>\nvoid tiny_say(void) { write(1, \"\", 0); }", "");
    let warnings = lib.release("")["warnings"].to_string();
    assert!(warnings.contains("built without -D_FORTIFY_SOURCE=2"), "{warnings}");
    assert!(warnings.contains("[-Werror=unused-result]"), "{warnings}");
    assert_eq!(lib.json("reproduce 1")["identical"], true);

    let lib = Library::new();
    lib.append("lib/tiny.c", "#include <stdio.h>\nvoid tiny_say(char *text) { printf(text); }\n");
    lib.push("Trust the format", "");
    assert!(lib.release("")["warnings"].to_string().contains("-Werror=format-security"));
}

#[test]
fn a_projects_own_werror_still_fails_the_build() {
    let lib = strict_project("", "static int unused;", "");
    lib.run("release").exits(1).stderr_has("[-Werror=unused-variable]");
}

#[test]
fn the_flags_come_from_the_builds_dpkg_buildflags_and_unsupported_flags_are_dropped() {
    let lib = Library::new();
    lib.write("tools/dpkg-buildflags", "#!/bin/sh\necho CFLAGS=-g -O2 -DTHEIRS -mno-such-option\n");
    lib.sh("chmod +x tools/*");
    let tools = lib.path("tools").display().to_string();
    lib.set("project.tiny.build", &format!("read_only = ['tools']\nenv.PATH = '{tools}:/usr/bin'"));
    lib.push("Want their flags", r"printf '#if !THEIRS\n#error flags\n#endif\n' >>tiny.c");
    assert!(lib.release("")["warnings"].to_string().contains("built without -mno-such-option,"));
}
