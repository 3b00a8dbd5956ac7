//! `diff`, which compares two releases, and `find`, which finds the release with a change.

use serde_json::{Value, json};

use crate::support::library::Library;

/// Pushes a commit that exports a new function, and returns the ID of the commit.
fn export(library: &Library, message: &str, name: &str) -> String {
    library.push(message, &format!("echo 'int {name}(void) {{ return 1; }}' >>tiny.c"))
}

/// Returns the list of one field of each item.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Runs `find`, and formats each match as "summary, build number: channels".
fn found(library: &Library, text: &str) -> Vec<String> {
    let result = library.json(&format!("find {text}"));
    let line = |entry: &Value| {
        let version =
            entry["release"]["version"].as_str().map_or("none", |version| &version[6..10]);
        let channels = column(&entry["channels"], "name").to_string().replace(['"', '[', ']'], "");
        format!("{}, {version}: {channels}", entry["summary"].as_str().unwrap())
    };
    result["matches"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn diff_and_find_work_after_the_runs_and_packages_are_pruned() {
    let library = Library::new();
    library.set("apt", "keep = 1");
    library.write("tools/cc", "#!/bin/sh\n[ \"$1\" = --version ] && echo cc 1 || exec cc \"$@\"\n");
    library.sh("chmod +x tools/cc");
    let compiler = library.path("tools/cc");
    library.set("project.tiny.build", &format!("read_only = ['tools']\nenv.CC = {compiler:?}"));
    export(&library, "TINY-1 - Start with a doomed call", "doomed");
    library.release("");
    let queue = export(&library, "TINY-12 - Add a queue", "queue");
    export(&library, "Try something", "passing");
    library.release("");
    library.json("promote 1919 --to stable");
    library.push("TINY-123 - Drop what nobody calls", "sed -i '/doomed\\|passing/d' tiny.c");
    library.release("--accept-abi-break");
    library.edit("tools/cc", "cc 1", "cc 2");
    library.append("lib/tiny.c", "#include <math.h>\ndouble wave(double x) { return sin(x); }\n");
    library.append(
        "lib/tiny.c",
        "int compressBound(int); int room(int n) { return compressBound(n); }\n",
    );
    library.push("TINY-12 - Größere queues", "sed -i 's/tiny.c$/tiny.c -lm -lz/' build.sh");
    library.release("");
    library.json("repo prune --now");
    library.sh("rm -r state/runs; test $(find state/apt/pool -name '*1918*' | wc -l) = 0");

    let diff = library.json("diff 1918 nightly");
    assert_eq!(diff["to"]["version"], "1.0.0+1921-1");
    assert_eq!(diff["warnings"], json!([]));
    let summaries = ["Größere queues", "Add a queue", "Drop what nobody calls", "Try something"];
    assert_eq!(column(&diff["gained"]["changes"], "summary"), json!(summaries));
    assert_eq!(diff["gained"]["releases"], 3);
    assert_eq!(diff["lost"]["releases"], 0);
    let accepted = &diff["gained"]["accepted_breaks"][0];
    assert_eq!(accepted["release"], "1.0.0+1920-1");
    assert!(accepted["what"].to_string().contains("doomed"));
    assert_eq!(diff["exports"][0]["added"], json!(["queue", "room", "wave"]));
    assert_eq!(diff["exports"][0]["removed"], json!(["doomed"]));
    assert_eq!(
        column(&diff["packages"], "name"),
        json!(["libtiny-dev", "libtiny1", "libtiny1-dbgsym"])
    );
    assert_eq!(diff["packages"][0]["depends_added"], json!([]));
    assert!(diff["packages"][1]["depends_added"].to_string().contains("zlib1g"));
    assert!(diff["packages"][1]["to_size"].as_u64() > diff["packages"][1]["from_size"].as_u64());
    assert_eq!(column(&diff["toolchain"], "to"), json!(["cc 2"]));

    let reverse = library.json("diff 1.0.0+1921 stable");
    assert_eq!(reverse["lost"]["changes"].as_array().unwrap().len(), 2);
    assert_eq!(reverse["exports"][0]["added"], json!(["doomed", "passing"]));
    library
        .run("diff stable nightly")
        .ok()
        .stdout_has("2 changes in 2 releases")
        .stdout_has("  - doomed");
    library.run("diff stable 1919").ok().stdout_has("the same release");
    library.run("diff stabel nightly").exits(2).stderr_has("the channels are: nightly, stable");
    library.run("diff 7 nightly").exits(2).stderr_has("has no release \"7\"");

    let queues = ["Add a queue, 1919: nightly,stable", "Größere queues, 1921: nightly"];
    for text in ["TINY-12", "tiny-12", "'TINY #12'", "QUEUE"] {
        assert_eq!(found(&library, text), queues, "{text}");
    }
    assert_eq!(found(&library, &queue[..7].to_uppercase()), queues[..1]);
    assert_eq!(found(&library, "queues größere"), queues[1..]);
    for text in ["TINY-2", "'queue OR doomed'", "'\"; drop*'", "'text:queue'", "0000000"] {
        // Query syntax has no effect, but the word "drop" does occur in one summary.
        let most_matches = usize::from(text.contains("drop"));
        assert!(found(&library, text).len() <= most_matches, "{text}");
    }
    library.run("find TINY-123").ok().stdout_has("1.0.0+1920-1").never_prints("stable");
    library.run("find TINY-2").ok().stdout_has("No release contains");
    library.run("find '* -'").exits(2).stderr_has("name a ticket");
    library.run(&format!("find {}", "a".repeat(201))).exits(2).stderr_has("at most 200");
}

#[test]
fn later_releases_contain_only_the_withdrawn_changes_that_stay_on_the_branch() {
    let library = Library::new();
    library.release("");
    library.push("Keep this", "echo >kept");
    library.push("Erase this", "echo >erased");
    library.release("");
    library.json("rollback");
    assert_eq!(found(&library, "this"), ["Erase this, 1919: ", "Keep this, 1919: "]);
    library.sh("cd lib; git reset -q --hard HEAD~; git push -qf");
    library.push("Add that", "echo >added");
    library.release("");

    assert_eq!(found(&library, "this"), ["Erase this, 1919: ", "Keep this, 1919: nightly"]);
    library.run("find erase").stdout_has("1.0.0+1919-1 (withdrawn from nightly)");
    let changes =
        |command: &str, side: &str| column(&library.json(command)[side]["changes"], "summary");
    assert_eq!(changes("diff 1918 1920", "gained"), json!(["Add that", "Keep this"]));
    assert_eq!(changes("diff 1919 1920", "gained"), json!(["Add that"]));
    assert_eq!(changes("diff 1919 1920", "lost"), json!(["Erase this"]));
}

#[test]
fn find_covers_changes_that_the_notes_omit_and_marks_unreleased_commits() {
    let library = Library::new();
    library.release("");
    library.json("promote 1918 --to stable");
    let merge = library.sh("cd lib; git pull -q; git switch -qc side
        for n in $(seq 305); do
            echo $n >count; git add count; git commit -qm \"TINY-$n - Count to $n\"
        done
        git switch -q main; git merge -q --no-ff -m 'Merge the count' side
        git push -q; git rev-parse HEAD");
    let report = library.release("");
    assert_eq!(library.json(&format!("show {}", report["run"]))["notes"]["more_changes"], 5);
    let broken = library.push("TINY-900 - Break the build", "echo false >>build.sh");
    library.run("release").exits(1);

    assert_eq!(found(&library, "TINY-1"), ["Count to 1, 1919: nightly"]);
    assert_eq!(found(&library, &merge), ["Merge the count, 1919: nightly"]);
    assert_eq!(found(&library, &broken), ["TINY-900 - Break the build, none: "]);
    assert!(found(&library, "TINY-900").is_empty());
    assert_eq!(library.json("find count")["more"], true);
    let gained = library.json("diff stable nightly")["gained"].take();
    assert_eq!(gained["changes"].as_array().unwrap().len(), 305);
    assert_eq!(gained["more"], false);
    library
        .run("diff 1919 1920")
        .exits(1)
        .stderr_has("has not been released\nhelp: `debwright show 4`");
}

#[test]
fn without_the_journal_the_packages_are_still_compared() {
    let library = Library::new();
    library.release("");
    export(&library, "Add a queue", "queue");
    library.release("");
    library.sh("rm -r state/journal.sqlite* state/runs");
    let ran = library.run("diff 1918 nightly").ok().stdout_has("  + queue");
    ran.stderr_has("cannot compare what is not recorded for 1.0.0+1918-1: changes, toolchain");
}

#[test]
fn status_shows_a_failure_until_a_release_succeeds() {
    let library = Library::new();
    library.release("");
    library.push("Break the build", "echo false >>build.sh");
    library.run("release").exits(1);
    library.json("promote 1918 --to stable");
    library.run("status").ok().stdout_has("promoted").stdout_has("failed in build");
    assert_eq!(library.json("status")["projects"][0]["failure"]["run"], 2);
    library.push("Fix the build", "sed -i '$d' build.sh");
    library.release("--force");
    library.run("status").ok().never_prints("failed");
}
