//! Our compiler flags beside a project's own.

use serde_json::json;

use crate::support::library::Library;

/// A CMake project with `-Wall -Werror`, these settings, and this code before the library's own.
fn strict(settings: &str, code: &str, args: &str) -> Library {
    let lib = Library::new();
    let lists = format!(
        "cmake_minimum_required(VERSION 3.13)\nproject(tiny C)\n{settings}\nadd_compile_options(-Wall -Werror)\n\
         add_library(tiny SHARED tiny.c)\nset_target_properties(tiny PROPERTIES SOVERSION 1)\ninstall(TARGETS tiny)\n"
    );
    let source = format!("{code}\n{}", lib.read("lib/tiny.c"));
    lib.describe_build(&[("CMakeLists.txt", &lists), ("tiny.c", &source)], args);
    lib
}

#[test]
fn a_project_keeps_its_own_fortify_level_and_the_rest_of_the_hardening() {
    let wanted = "#if _FORTIFY_SOURCE != 3 || !__SSP_STRONG__\n#error flags\n#endif";
    for (settings, code, args) in [
        ("add_compile_definitions(_FORTIFY_SOURCE=3)", "", ""),
        ("", "#define _FORTIFY_SOURCE 3", ""),
        ("", "", "'-DCMAKE_C_FLAGS=-Werror -D_FORTIFY_SOURCE=3'"),
    ] {
        let report = strict(settings, &format!("{code}\n{wanted}"), args).release("");
        assert_eq!(report["warnings"], json!([]));
    }
}

#[test]
fn the_date_macros_build_with_all_flags_and_give_the_same_bytes_again() {
    let code =
        "#if _FORTIFY_SOURCE < 2\n#error flags\n#endif\nconst char *tiny_time = __DATE__ __TIME__;";
    let lib = strict("", code, "");
    assert_eq!(lib.release("")["warnings"], json!([]));
    assert_eq!(lib.json("reproduce 1")["identical"], true);
}

#[test]
fn a_warning_that_only_our_flags_bring_costs_those_flags_and_is_named() {
    let lib = strict("", "#include <unistd.h>\nvoid tiny_say(void) { write(1, \"\", 0); }", "");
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
fn a_projects_own_werror_still_stops_it() {
    let lib = strict("", "static int unused;", "");
    lib.run("release").exits(1).stderr_has("[-Werror=unused-variable]");
}

#[test]
fn the_flags_are_those_of_the_builds_own_dpkg_and_give_way_to_a_compiler_that_lacks_them() {
    let lib = Library::new();
    lib.write("tools/dpkg-buildflags", "#!/bin/sh\necho CFLAGS=-g -O2 -DTHEIRS -mno-such-option\n");
    lib.sh("chmod +x tools/*");
    let tools = lib.path("tools").display().to_string();
    lib.set("project.tiny.build", &format!("read_only = ['tools']\nenv.PATH = '{tools}:/usr/bin'"));
    lib.push("Want their flags", r"printf '#if !THEIRS\n#error flags\n#endif\n' >>tiny.c");
    assert!(lib.release("")["warnings"].to_string().contains("built without -mno-such-option,"));
}
