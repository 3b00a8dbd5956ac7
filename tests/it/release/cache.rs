//! The compile cache: a release compiles only what has changed, and its packages stay the same.

use serde_json::{Value, json};

use crate::support::library::Library;
use crate::support::systems::SYSTEMS;
use crate::support::{PROGRAM, Ran};

/// Returns the cache's hits and misses for a run's first target.
pub fn cache(report: &Value) -> &Value {
    &report["targets"][0]["cache"]
}

/// Creates a project `kite` for this build system. It has two source files, one of which includes
/// the version header and is therefore compiled in every release.
fn library_for(system: &str) -> Library {
    let lib = Library::new();
    lib.write("config.toml", "state_dir = 'state'\n");
    lib.add_project("kite", SYSTEMS.iter().find(|known| known.name == system).unwrap());
    lib.set("project.kite.verify", "install = false");
    lib
}

/// Asserts that a build without the cache gives the same packages as the run.
#[track_caller]
pub fn assert_reproduces(lib: &Library, report: &Value) {
    let result = lib.json(&format!("reproduce {}", report["run"]));
    assert_eq!(result["identical"], true, "{result:#}");
}

#[test]
fn every_build_system_compiles_only_what_has_changed() {
    for system in &SYSTEMS {
        let lib = library_for(system.name);
        assert_eq!(cache(&lib.release("")), &json!({ "hits": 0, "misses": 2 }), "{}", system.name);
        let report = lib.release("--force");
        assert_eq!(cache(&report), &json!({ "hits": 1, "misses": 1 }), "{}", system.name);
        lib.run("show 2").ok().stdout_has("1 of 2 (50%)");
        assert_reproduces(&lib, &report);
    }
}

#[test]
fn the_cache_can_be_turned_off_even_if_the_build_system_finds_ccache_itself() {
    let lib = library_for("meson");
    assert!(lib.check_result("cache").starts_with("passed"));
    lib.set("project.kite.build", "cache = false");
    assert_eq!(lib.check_result("cache"), "skipped: build.cache is false");
    assert!(cache(&lib.release("")).is_null());
    assert_eq!(lib.sh("find state/projects/kite/cache -type f -name '*[RM]'"), "");
}

#[test]
fn reproduce_detects_a_wrong_object_from_the_cache() {
    let lib = library_for("make");
    lib.write("kite/words.cpp", "#include \"digits.h\"\nint tiny_digits() { return DIGITS; }\n");
    lib.push_in("kite", "Add a header", "echo '#define DIGITS 4' >digits.h");
    lib.set("project.kite.build", "env.CCACHE_NOCOMPRESS = '1'");
    let list_entries = "grep -rl tiny_digits state/projects/kite/cache/ccache";
    lib.release("");
    let outdated = lib.sh(list_entries);
    lib.push_in("kite", "Change the header", "echo '#define DIGITS 5' >digits.h");
    lib.release("");
    lib.sh(&format!(
        "for entry in $({list_entries} | grep -vF {outdated}); do cp {outdated} $entry; done"
    ));
    assert_eq!(cache(&lib.release("--force"))["hits"], 1);
    assert_eq!(lib.run("--json reproduce 3").exits(1).json()["identical"], false);
}

#[test]
fn time_macros_and_new_headers_cause_a_recompilation() {
    let lib = library_for("make");
    let sources = [
        ("date", "const char *tiny_date = __DATE__;"),
        ("time", "const char *tiny_time = __TIME__;"),
        ("hidden", "#include <limit.h>\nint tiny_limit = LIMIT;"),
        ("asked", "#if __has_include(<more.h>)\nint tiny_more;\n#endif\nint tiny_less;"),
    ];
    for (name, text) in sources {
        lib.write(&format!("kite/{name}.c"), format!("{text}\n"));
    }
    lib.write("kite/second/limit.h", "#define LIMIT 1\n");
    lib.edit("kite/Makefile", "words.o", "words.o date.o time.o hidden.o asked.o");
    lib.append("kite/Makefile", "CFLAGS += -Ifirst -Isecond\n");
    lib.push_in("kite", "Add sources", "mkdir first; touch first/other.h");
    let days_ago = ["-f", "-3d", PROGRAM, "release"];
    Ran::of(lib.command("faketime").args(days_ago)).ok();

    let today = lib.release("--force");
    assert_eq!(cache(&today), &json!({ "hits": 3, "misses": 3 }));
    assert_reproduces(&lib, &today);

    lib.push_in("kite", "Add headers", "echo '#define LIMIT 2' >first/limit.h; touch first/more.h");
    assert_reproduces(&lib, &lib.release(""));
}

#[test]
fn a_project_may_call_ccache_itself() {
    let launch = "set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE ccache)";
    let cases = [
        ("cmake", format!("sed -i '2a {launch}' CMakeLists.txt")),
        ("make", r"sed -i '1i CC = ccache gcc\nCXX = ccache g++' Makefile".to_owned()),
    ];
    for (system, script) in cases {
        let lib = library_for(system);
        lib.push_in("kite", "Use ccache", &script);
        lib.release("");
        assert_eq!(cache(&lib.release("--force")), &json!({ "hits": 1, "misses": 1 }), "{system}");
    }
}

#[test]
fn a_damaged_cache_costs_only_time() {
    let lib = library_for("make");
    lib.release("");
    lib.sh("find state/projects/kite/cache -type f -exec truncate -s 40 {} +");
    let report = lib.release("--force");
    assert_eq!(cache(&report)["hits"], 0);
    assert_reproduces(&lib, &report);
}

#[test]
fn a_broken_ccache_causes_a_warning_and_does_not_stop_the_release() {
    let breakages = [
        ("sed -i '/^args/a env.CCACHE_MAXSIZE = \"much\"' config.toml", "invalid size"),
        ("echo nonsense >state/projects/kite/cache/ccache/ccache.conf", "ccache.conf:1"),
        ("cd state/projects/kite/cache; rm -r ccache; touch ccache", "cannot create directory"),
    ];
    for ((script, cause), system) in breakages.into_iter().zip(["cmake", "make", "meson"]) {
        let lib = library_for(system);
        lib.sh(&format!("mkdir -p state/projects/kite/cache/ccache; {script}"));
        let check = lib.check_result("cache");
        assert!(check.starts_with("warned") && check.contains(cause), "{check}");
        let report = lib.release("");
        let warnings = report["warnings"].to_string();
        assert!(warnings.contains(cause) && warnings.contains("state/projects/kite/cache/ccache"));
        assert!(cache(&report).is_null());
    }
}

#[test]
fn variables_in_build_env_do_not_affect_the_caches_setup_script() {
    let lib = library_for("make");
    lib.set("project.kite.build", "env = { DIRECTORY = '/proc/none', links = '/proc/none' }");
    assert_eq!(cache(&lib.release("")), &json!({ "hits": 0, "misses": 2 }));
}

#[test]
fn a_new_build_number_in_a_common_header_recompiles_only_its_users() {
    let lib = library_for("make");
    lib.push_in("kite", "Share the header", "sed -i '1i #include \"versions.hpp\"' words.cpp");
    lib.release("");
    let report = lib.release("--force");
    assert_eq!(cache(&report), &json!({ "hits": 1, "misses": 1 }));
    assert_reproduces(&lib, &report);
}

#[test]
fn a_new_file_causes_no_compilation_and_an_unchanged_source_is_not_preprocessed() {
    let lib = library_for("cmake");
    lib.set("project.kite.build", "env.CCACHE_STATSLOG = '/cache/results'");
    lib.release("");
    lib.push_in("kite", "Add a header", "touch unused.h");
    assert_eq!(cache(&lib.release(""))["hits"], 1);
    lib.sh("rm state/projects/kite/cache/results");
    lib.release("--force");
    let results = lib.read("state/projects/kite/cache/results");
    let words_entry = results.split("# ").find(|entry| entry.contains("words.cpp")).unwrap();
    assert!(words_entry.contains("direct_cache_hit"), "{results}");
}

#[test]
fn a_changed_assembler_invalidates_the_cache() {
    let lib = library_for("make");
    let assembler = |value| format!("#!/bin/sh\nexec /usr/bin/as --defsym VALUE={value} \"$@\"\n");
    lib.write("tools/as", assembler(1));
    lib.sh("chmod +x tools/as");
    let path = format!("{}:/usr/bin", lib.path("tools").display());
    lib.set("project.kite.build", &format!("read_only = ['tools']\nenv.PATH = '{path}'"));
    lib.push_in("kite", "Use the value", r#"echo 'asm(".data; .long VALUE; .text");' >>words.cpp"#);
    lib.release("");
    assert_eq!(cache(&lib.release("--force"))["hits"], 1);
    lib.write("tools/as", assembler(2));
    assert_reproduces(&lib, &lib.release("--force"));
}

#[test]
fn a_project_can_neither_weaken_the_cache_key_nor_bypass_the_launcher() {
    let weakened = "export CCACHE_IGNOREHEADERS = digits.h";
    for (setting, hits) in [(weakened, 1), ("CXX = /usr/bin/ccache /usr/bin/g++", 0)] {
        let lib = library_for("make");
        lib.write(
            "kite/words.cpp",
            "#include \"digits.h\"\nint tiny_digits() { return DIGITS; }\n",
        );
        lib.append("kite/Makefile", &format!("{setting}\n"));
        lib.push_in("kite", "Add a header", "echo '#define DIGITS 4' >digits.h");
        lib.release("");
        assert_eq!(cache(&lib.release("--force"))["hits"], hits);
        lib.push_in("kite", "Change the header", "echo '#define DIGITS 5' >digits.h");
        assert_reproduces(&lib, &lib.release(""));
    }
}
