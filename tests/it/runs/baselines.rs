//! The baseline that a release is compared with, and which ABI breaks an acceptance covers.

use super::*;

/// Returns a library whose release 1918 exports `tiny_a` and `tiny_b`.
fn with_two_exports() -> Library {
    let library = new_library("");
    library.push("KITE-1 - Add two", "printf 'int tiny_%s(void) { return 1; }\\n' a b >>tiny.c");
    library.release("");
    library
}

fn remove_export(library: &Library, export: &str) {
    library.push("Remove one", &format!("sed -i /{export}'(/d' tiny.c"));
}

/// Returns the Debian changelog in the run's first package.
fn changelog(library: &Library, report: &Value) -> String {
    let package = &report["packages"][0]["path"];
    library.sh(&format!(
        "dpkg-deb --fsys-tarfile {package} | tar -xO --wildcards '*/changelog.Debian.gz' | gunzip"
    ))
}

#[test]
fn accepting_an_abi_break_covers_only_the_breaks_that_were_reported() {
    let library = with_two_exports();
    remove_export(&library, "tiny_a");
    library.run("release").exits(1).stderr_has("tiny_a");
    remove_export(&library, "tiny_b");
    library
        .run("release --accept-abi-break")
        .exits(1)
        .stderr_has("tiny_b")
        .stderr_has("some of this is new");
    library.change();
    let accepted = library.release("--accept-abi-break")["abi_break_accepted"]["what"].to_string();
    assert!(accepted.contains("tiny_a, tiny_b"), "{accepted}");
}

#[test]
fn accepting_an_abi_break_in_a_promotion_does_not_cover_another_release() {
    let library = with_two_exports();
    library.run("promote 1918 --to stable").ok();
    library.set("project.tiny.verify", "abi = 'warn'");
    for export in ["tiny_a", "tiny_b"] {
        remove_export(&library, export);
        library.release("");
    }
    library.edit("config.toml", "abi = 'warn'", "");
    library.run("promote 1919 --to stable").exits(1).stderr_has("tiny_a");
    library.run("promote 1920 --to stable --accept-abi-break").exits(1).stderr_has("tiny_b");
    library.run("promote 1920 --to stable --accept-abi-break").ok();
}

#[test]
fn a_renamed_project_is_compared_with_what_clients_have() {
    for rename_packages in ["", "packages.libtiny1.name = 'libkite1'"] {
        let library = with_two_exports();
        library.set("project.tiny.package", rename_packages);
        library.write(
            "config.toml",
            library.read("config.toml").replace("project.tiny", "project.kite"),
        );
        remove_export(&library, "tiny_a");
        let stopped = library
            .run("--json release")
            .exits(1)
            .stderr_has("lacks 1 export of 1.0.0+1918-1: tiny_a")
            .json();
        assert_eq!(stopped["previous_version"], Value::Null);
        let text = changelog(&library, &stopped);
        assert!(text.contains("tiny (1.0.0+1918-1)"), "{text}");
        assert_eq!(text.matches("KITE-1").count(), 1, "{text}");
    }
}

#[test]
fn the_notes_include_the_changes_of_a_withdrawn_release() {
    // The fix is either planned after the rollback, or planned before it and rebuilt afterwards.
    for is_planned_before_rollback in [false, true] {
        let library = with_two_exports();
        library.push("KITE-7 - Fly", "echo '// fly' >>tiny.c");
        library.release("");
        library.push("KITE-8 - Land", "echo '// land' >>tiny.c");
        if is_planned_before_rollback {
            library.kill_at("before-package");
        }
        library.run("rollback").ok();
        let report = library.release("");
        assert_eq!(report["previous_version"], "1.0.0+1919-1");
        let text = changelog(&library, &report);
        let tag = library.git("tag -l --format='%(contents)' tiny/1.0.0+1920");
        let newest_entries = text.split("tiny (1.0.0+1918-1)").next().unwrap();
        for notes in [newest_entries, &tag] {
            assert!(notes.contains("KITE-7"), "{notes}");
            assert!(notes.contains("KITE-8"), "{notes}");
            assert!(!notes.contains("KITE-1"), "{notes}");
        }
    }
}

#[test]
fn the_notes_of_a_first_release_do_not_start_at_a_bump_that_failed() {
    let library = new_library("");
    library.push("KITE-7 - Break it", "echo false >>build.sh");
    library.run("release").exits(1);
    library.push("KITE-8 - Fix it", "sed -i '$d' build.sh");
    let report = library.release("");
    assert!(changelog(&library, &report).contains("KITE-7"));
}
