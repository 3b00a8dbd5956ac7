//! What counts as a change, and how the release notes describe the changes.

use crate::notifications::receiver::Receiver;
use crate::support::Ran;
use crate::support::library::{CONFIG, HEADER, Library};

#[track_caller]
fn assert_unchanged(lib: &Library, project: &str) {
    assert_eq!(lib.json(&format!("release {project}"))["outcome"], "unchanged");
}

/// The outcome of a release, and the git commands that the release ran.
struct TracedRelease {
    outcome: String,
    trace: String,
}

impl TracedRelease {
    fn run(lib: &Library) -> Self {
        lib.write("trace", "");
        let mut command = lib.debwright("--json release");
        let report = Ran::of(command.env("GIT_TRACE", lib.path("trace"))).ok().json();
        Self { outcome: report["outcome"].as_str().unwrap().to_owned(), trace: lib.read("trace") }
    }

    #[track_caller]
    fn ends_as(self, outcome: &str) -> Self {
        assert_eq!(self.outcome, outcome, "{}", self.trace);
        self
    }

    #[track_caller]
    fn runs(self, command: &str) -> Self {
        assert!(self.trace.contains(command), "no {command:?} in {}", self.trace);
        self
    }

    #[track_caller]
    fn does_not_run(self, command: &str) -> Self {
        assert!(!self.trace.contains(command), "{command:?} in {}", self.trace);
        self
    }
}

#[test]
fn a_bump_does_not_count_as_a_change_whoever_made_it() {
    let lib = Library::new();
    lib.release("");
    for _ in 0..3 {
        assert_unchanged(&lib, "");
    }
    let tip = lib.push("Jump", "sed -i s/1918/2000/ versions.hpp");
    assert_unchanged(&lib, "");
    assert_eq!(lib.git("rev-parse main"), tip);
    assert_eq!(lib.release("--force")["build"]["new"], 2001);
    lib.set("project.tiny", "skip_unchanged = false");
    assert_eq!(lib.release("")["build"]["new"], 2002);
}

#[test]
fn an_unchanged_branch_is_not_fetched_until_it_or_a_tag_moves() {
    let lib = Library::new();
    let release = || TracedRelease::run(&lib);
    let assert_stops_fetching = || {
        assert_unchanged(&lib, "");
        assert_unchanged(&lib, "");
        release().ends_as("unchanged").does_not_run("git fetch");
    };
    lib.release("");
    assert_stops_fetching();

    for tag_change in ["tag v1 main", "tag -f v1 main~", "tag -d v1"] {
        println!("git {tag_change}");
        lib.git(tag_change);
        release().ends_as("unchanged").runs("git fetch");
        release().ends_as("unchanged").does_not_run("git fetch");
    }

    lib.git("tag -d tiny/1.0.0+1918");
    release().ends_as("released").runs("git fetch");
    assert_stops_fetching();

    lib.change();
    release().ends_as("released").runs("git fetch");
    assert_stops_fetching();

    lib.sh("rm -r state/projects/tiny/mirrors/source.git/objects/{pack/*,??}");
    release().ends_as("unchanged").runs("git fetch");
    assert_stops_fetching();

    lib.git("branch -m main trunk");
    lib.run("release").exits(1).stderr_has("has no branch main");
    lib.sh("mv lib.git gone.git");
    lib.run("release").exits(1).stderr_has("cannot read");
}

#[test]
fn without_a_configured_branch_the_remote_is_listed_unless_it_has_many_refs() {
    let lib = Library::new();
    lib.edit("config.toml", "branch = \"main\"", "");
    let release = || TracedRelease::run(&lib);
    let release_after_idle_runs = || {
        for _ in 0..3 {
            assert_unchanged(&lib, "");
        }
        release()
    };
    lib.release("");
    release_after_idle_runs().ends_as("unchanged").runs("git ls-remote").does_not_run("git fetch");
    lib.git("branch other main");
    release().ends_as("unchanged").runs("git ls-remote").does_not_run("git fetch");

    lib.push("Work elsewhere", "git checkout -qb next; git push -qu origin next; echo >>tiny.c");
    lib.git("symbolic-ref HEAD refs/heads/next");
    release().ends_as("released");

    lib.sh("seq -f 'create refs/pull/%g/head main' 1001 | git -C lib.git update-ref --stdin");
    release_after_idle_runs().ends_as("unchanged").does_not_run("git ls-remote").runs("git fetch");
}

#[test]
fn a_path_pattern_that_matches_no_file_causes_a_warning_at_any_depth() {
    let lib = Library::new();
    lib.push("Deep", "mkdir -p src/a/b; echo a >src/a/b/c.h");
    let matching = ["src", "./src/a/", "src/*/b", "src/a/b/c.h", "**/c.h", "{src/a,lib}/**"];
    let unmatched = ["src/b", "src/*.h", "src/a/b/c.h/d", "a/**"];
    lib.set("project.tiny.source", &format!("paths = {:?}", [&matching[..], &unmatched].concat()));
    let report = lib.json("release --dry-run");
    let warned = report["warnings"].as_array().unwrap().iter().filter_map(|warning| {
        Some(warning.as_str()?.split_once(" in `paths` matches no file")?.0.trim_matches('"'))
    });
    assert_eq!(warned.collect::<Vec<_>>(), unmatched);
}

#[test]
fn only_the_configured_paths_and_the_build_config_count_as_changes() {
    let lib = Library::new();
    lib.set("project.tiny.source", "paths = [\"*.c\", \"src\"]");
    lib.release("");
    lib.push("Docs", "mkdir docs; echo a >docs/example.c; echo a >README");
    lib.set("project.tiny.commit", "change_id = true");
    assert_unchanged(&lib, "");
    lib.push("Deep", "mkdir -p src/a; echo a >src/a/b");
    lib.release("");
    lib.set("project.tiny.package", "compression = \"gzip\"");
    lib.release("");
    assert_unchanged(&lib, "");
}

#[test]
fn header_and_source_may_live_in_two_repositories() {
    let lib = Library::new();
    let receiver = Receiver::start();
    lib.write("numbers/versions.hpp", HEADER);
    lib.publish_directory("numbers");
    lib.push(
        "OLD-1 - Before the last bump",
        "git rm -q versions.hpp; export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z",
    );
    lib.push_in(
        "numbers",
        "Bump by hand",
        "sed -i s/1917/1920/ versions.hpp; export GIT_COMMITTER_DATE=2021-01-01T00:00:00Z",
    );
    let source = lib.push("SRC-7 - Answer faster", "echo >>tiny.c");
    lib.push_in("numbers", "NUM-8 - Explain the number", "echo text >README");
    lib.set("project.tiny.version", "url = \"numbers.git\"");
    lib.append("config.toml", &receiver.table());

    let report = lib.release("");
    assert_eq!(lib.packaged_build(&report), 1921);
    assert_eq!(report["source_commit"], source);
    assert_eq!(lib.git("rev-parse main"), source);
    assert!(lib.tags().is_empty());
    let package = &report["packages"][0]["path"];
    for notes in [
        lib.sh("git -C numbers.git cat-file tag tiny/1.0.0+1921"),
        lib.run("show 1").ok().stdout,
        lib.sh(&format!(
            "dpkg-deb --fsys-tarfile {package} | tar -xO --wildcards '*/changelog.Debian.gz' | zcat"
        )),
        receiver.wait_for("release.succeeded")["data"]["notes"].to_string(),
    ] {
        for expected in ["SRC-7", "Answer faster", "NUM-8", "Explain the number"] {
            assert!(notes.contains(expected), "no {expected} in {notes}");
        }
        assert!(!notes.contains("OLD-1") && !notes.contains("Bump by hand"), "{notes}");
    }

    assert_unchanged(&lib, "");
    lib.push("SRC-9 - Again", "echo >>tiny.c");
    let run = lib.release("")["run"].clone();
    lib.run(&format!("show {run}")).ok().stdout_has("SRC-9").never_prints("SRC-7");
    lib.push_in("numbers", "More", "echo text >>README");
    assert_eq!(lib.release("")["build"]["new"], 1923);
}

#[test]
fn lintian_accepts_a_changelog_made_from_careless_commit_messages() {
    let lib = Library::new();
    lib.release("");
    lib.push(
        "Allign the pacakge",
        "echo 'int rand(void); int tiny_dice(void) { return rand(); }' >>tiny.c",
    );
    lib.push(&format!("T-1 - Fix {}", "a very long subject ".repeat(20)), "echo >>tiny.c");
    lib.release("");
    lib.sh("lintian --allow-root --fail-on error,warning state/runs/2/packages/*.deb");
}

#[test]
fn a_submodule_is_built_at_its_pinned_commit_and_a_new_pin_is_a_change() {
    let lib = Library::new();
    lib.write("part/extra.h", "#define EXTRA 0\n");
    lib.publish_directory("part");
    lib.write(
        "lib/tiny.c",
        "#include \"versions.hpp\"\n\
         #include \"part/extra.h\"\n\
         int tiny_build(void) { return TINY_BUILD + EXTRA; }\n",
    );
    lib.push("Add a part", "git -c protocol.file.allow=always submodule -q add ../part.git part");
    lib.edit("config.toml", "run = [", "run = [\"git submodule status | grep '^ .* part'\", ");
    lib.push_in("part", "Move on", "echo '#define EXTRA 10000' >extra.h");
    assert_eq!(lib.packaged_build(&lib.release("")), 1918);
    assert_unchanged(&lib, "");
    lib.push("Move the pin", "git -C part pull -q");
    assert_eq!(lib.packaged_build(&lib.release("")), 11919);

    lib.push("Pin what was never pushed", "git -C part commit -q --allow-empty -m Local");
    lib.run("release")
        .exits(1)
        .stderr_has("submodule part")
        .stderr_has("push the commit to the submodule's repository");
    assert_eq!(lib.bumps().len(), 2);
}

#[test]
fn a_shallow_remote_is_refused_since_it_hides_the_last_release() {
    let lib = Library::new();
    lib.release("");
    lib.push(
        "Put it back",
        "for n in $(seq 30); do git commit -q --allow-empty -m $n; done; \
         sed -i s/1918/1917/ versions.hpp",
    );
    lib.sh("rm -r state; git clone -q --bare --depth 1 \"file://$PWD/lib.git\" shallow.git");
    lib.edit("config.toml", "lib.git", "shallow.git");
    lib.run("release").exits(1).stderr_has("is a shallow clone");
    lib.sh("git -C shallow.git fetch -q --unshallow --tags origin main");
    assert_eq!(lib.release("--force")["build"]["new"], 1919);
}

/// Adds the project `other`, which ships a data file from the same repository.
/// `build_macro` names the macro with its build number.
pub fn add_other_project(lib: &Library, build_macro: &str) {
    let other = CONFIG
        .replace("state_dir = \"state\"", "")
        .replace("tiny", "other")
        .replace("TINY_BUILD", build_macro);
    let build = r#"['install -D versions.hpp "$DESTDIR/usr/share/other/versions.hpp"']"#;
    lib.append("config.toml", &(other.replace("[\"sh build.sh\"]", build) + "split = false\n"));
}

#[test]
fn projects_in_one_repository_ignore_each_others_bumps() {
    for (build_macro, other_build) in [("TINY_BUILD", 1919), ("OTHER_BUILD", 6)] {
        let lib = Library::new();
        lib.push("Another number", "echo '#define OTHER_BUILD 5' >>versions.hpp");
        add_other_project(&lib, build_macro);
        lib.run("release").exits(2).stderr_has("other, tiny");
        assert_eq!(lib.release("tiny")["build"]["new"], 1918);
        assert_eq!(lib.release("other")["build"]["new"], other_build);
        assert_unchanged(&lib, "tiny");
        assert_unchanged(&lib, "other");
    }
}

#[test]
fn malformed_messages_and_thousands_of_commits_do_not_stop_a_release() {
    let lib = Library::new();
    lib.release("");
    let mut stream = Vec::new();
    for index in 0..2500 {
        let message = match index {
            2499 => b"Caf\xe9 \x1b[31m<script>\n\nDebwright-Recipe: 0".to_vec(),
            2498 => Vec::new(),
            2497 => "line of a long list\n".repeat(200_000).into_bytes(),
            _ => format!("T-{index} - Change {index}").into_bytes(),
        };
        let time = 1_900_000_000 + index;
        let header = format!(
            "commit refs/heads/main\ncommitter D <d@example.com> {time} +0000\ndata {}\n",
            message.len()
        );
        stream.extend(header.bytes());
        stream.extend(message);
        stream.extend(if index == 0 { "\nfrom refs/heads/main^0\n" } else { "\n" }.bytes());
        stream.extend(format!("M 644 inline counter\ndata 4\n{index:04}\n").bytes());
    }
    lib.write("stream", stream);
    lib.git("fast-import --quiet <stream");
    lib.release("");
    lib.run("show 2").ok().stdout_has("2500 changes").stdout_has("Café").never_prints("\x1b");
    assert_unchanged(&lib, "");
}

#[test]
fn a_commit_is_decoded_with_the_encoding_that_it_declares() {
    let lib = Library::new();
    for (encoding, name, text) in
        [("windows-1251", "Иван", "Исправить шаг"), ("CP850", "Zoë", "Größe")]
    {
        lib.sh(&format!(
            r#"cd lib; echo >>tiny.c; recode() {{ echo "$1" | iconv -t {encoding}; }}
            GIT_AUTHOR_NAME=$(recode {name}) git -c i18n.commitEncoding={encoding} \
                commit -qam "$(recode '{text}')"
            git push -q"#
        ));
    }
    lib.release("");
    lib.run("--json show 1")
        .ok()
        .stdout_has("Исправить шаг")
        .stdout_has("Иван")
        .stdout_has("Größe")
        .stdout_has("Zoë");
}
