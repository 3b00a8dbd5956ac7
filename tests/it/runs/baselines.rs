//! What a release is compared with, and what someone has accepted of that.

use super::*;

/// One whose release 1918 exports `tiny_a` and `tiny_b`.
fn exporting() -> Library {
    let lib = library("");
    lib.push("KITE-1 - Add two", "printf 'int tiny_%s(void) { return 1; }\\n' a b >>tiny.c");
    lib.release("");
    lib
}

fn remove(lib: &Library, export: &str) {
    lib.push("Remove one", &format!("sed -i /{export}'(/d' tiny.c"));
}

fn changelog(lib: &Library, report: &Value) -> String {
    let package = &report["packages"][0]["path"];
    lib.sh(&format!(
        "dpkg-deb --fsys-tarfile {package} | tar -xO --wildcards '*/changelog.Debian.gz' | gunzip"
    ))
}

#[test]
fn accepting_after_a_stop_covers_only_what_that_stop_showed() {
    let lib = exporting();
    remove(&lib, "tiny_a");
    lib.run("release").exits(1).stderr_has("tiny_a");
    remove(&lib, "tiny_b");
    lib.run("release --accept-abi-break")
        .exits(1)
        .stderr_has("tiny_b")
        .stderr_has("Some of this is new");
    lib.change();
    let accepted = lib.release("--accept-abi-break")["abi_break_accepted"]["what"].to_string();
    assert!(accepted.contains("tiny_a, tiny_b"), "{accepted}");
}

#[test]
fn accepting_a_stopped_promotion_covers_no_other_releases_breaks() {
    let lib = exporting();
    lib.run("promote 1918 --to stable").ok();
    lib.set("project.tiny.verify", "abi = 'warn'");
    for export in ["tiny_a", "tiny_b"] {
        remove(&lib, export);
        lib.release("");
    }
    lib.edit("config.toml", "abi = 'warn'", "");
    lib.run("promote 1919 --to stable").exits(1).stderr_has("tiny_a");
    lib.run("promote 1920 --to stable --accept-abi-break").exits(1).stderr_has("tiny_b");
    lib.run("promote 1920 --to stable --accept-abi-break").ok();
}

#[test]
fn a_renamed_project_is_compared_with_what_clients_have() {
    for rename_packages in ["", "packages.libtiny1.name = 'libkite1'"] {
        let lib = exporting();
        lib.set("project.tiny.package", rename_packages);
        lib.write("config.toml", lib.read("config.toml").replace("project.tiny", "project.kite"));
        remove(&lib, "tiny_a");
        let stopped = lib
            .run("--json release")
            .exits(1)
            .stderr_has("lacks 1 export of 1.0.0+1918-1: tiny_a")
            .json();
        assert_eq!(stopped["previous_version"], Value::Null);
        let text = changelog(&lib, &stopped);
        assert!(
            text.contains("tiny (1.0.0+1918-1)") && text.matches("KITE-1").count() == 1,
            "{text}"
        );
    }
}

#[test]
fn the_notes_name_what_a_withdrawn_release_held() {
    // The repair is planned after the rollback, or before it and built again after it.
    for fails_first in [false, true] {
        let lib = exporting();
        lib.push("KITE-7 - Fly", "echo '// fly' >>tiny.c");
        lib.release("");
        lib.push("KITE-8 - Land", "echo '// land' >>tiny.c");
        if fails_first {
            lib.kill_at("before-package");
        }
        lib.run("rollback").ok();
        let report = lib.release("");
        assert_eq!(report["previous_version"], "1.0.0+1919-1");
        let (text, tag) =
            (changelog(&lib, &report), lib.git("tag -l --format='%(contents)' tiny/1.0.0+1920"));
        let newest = text.split("tiny (1.0.0+1918-1)").next().unwrap();
        for notes in [newest, &tag] {
            assert!(
                notes.contains("KITE-7") && notes.contains("KITE-8") && !notes.contains("KITE-1"),
                "{notes}"
            );
        }
    }
}

#[test]
fn the_notes_of_a_first_release_do_not_start_at_a_bump_that_failed() {
    let lib = library("");
    lib.push("KITE-7 - Break it", "echo false >>build.sh");
    lib.run("release").exits(1);
    lib.push("KITE-8 - Mend it", "sed -i '$d' build.sh");
    let report = lib.release("");
    assert!(changelog(&lib, &report).contains("KITE-7"));
}
