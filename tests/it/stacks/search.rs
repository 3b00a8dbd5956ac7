//! `find` and `diff` across dependencies, and tickets anywhere in a commit message.

use serde_json::json;

use super::fixture::*;
use crate::support::library::Library;

/// Makes two releases of `bottom` that both mention the tickets GPU-1, GPU-2 and GPU-3. In release
/// 102, no ticket is at the start of a subject. In release 103, each ticket starts a subject.
pub fn name_tickets_twice(library: &Library) {
    library.push_in("bottom", "Fix GPU-1 in the queue", "echo '// 1' >>bottom.c");
    library.push_in("bottom", "Shorten the queue\n\nSee GPU-2.", "echo '// 2' >>bottom.c");
    library.sh("cd bottom; git checkout -qb topic; echo '// 3' >>bottom.c; \
         git commit -qam 'Drain the queue'
        git checkout -q main; git merge -q --no-ff -m \"Merge branch 'GPU-3-drain'\" topic; \
        git push -q");
    library.release("bottom");
    for ticket in ["GPU-1", "GPU-2", "GPU-3"] {
        library.push_in("bottom", &format!("{ticket} - Add a test"), "echo '// more' >>bottom.c");
    }
    library.release("bottom");
}

#[test]
fn find_reports_the_first_release_that_mentions_a_ticket_anywhere_in_a_message() {
    let library = stack(&PAIR);
    library.json("release --all");
    name_tickets_twice(&library);
    for ticket in ["GPU-1", "gpu-2", "GPU-3"] {
        let found = library.json(&format!("find {ticket}"));
        assert_eq!(found["matches"][0]["release"]["version"], "1.0.0+102-1", "{found:#}");
        assert_eq!(found["matches"][1]["release"]["version"], "1.0.0+103-1", "{found:#}");
    }
    assert_eq!(library.run("--json find GPU-11").json()["matches"], json!([]));
}

#[test]
fn releases_from_journal_format_4_are_searched_after_the_upgrade() {
    let library = stack(&PAIR);
    library.json("release --all");
    name_tickets_twice(&library);
    let journal = rusqlite::Connection::open(library.path("state/journal.sqlite")).unwrap();
    journal
        .execute_batch(
            "DELETE FROM tickets; DROP TABLE rechecks;
            DROP INDEX unsearched_releases; ALTER TABLE releases DROP COLUMN is_searched;
            DROP INDEX actions_by_form; ALTER TABLE actions DROP COLUMN form;
            ALTER TABLE actions DROP COLUMN hints;
            DROP TABLE snapshot_changes; DROP INDEX maintenance_runs;
            DROP INDEX releases_by_version;
            DROP INDEX one_open_release; CREATE INDEX one_open_release ON runs (project);
            DROP INDEX releases_by_project; CREATE INDEX releases_by_project ON releases (project);
            DROP VIEW published; CREATE VIEW published AS SELECT 1;
            DROP TRIGGER index_release;
            CREATE TRIGGER index_release AFTER INSERT ON releases BEGIN SELECT 1; END;
            ALTER TABLE runs DROP COLUMN branch; ALTER TABLE releases DROP COLUMN branch;
            ALTER TABLE releases DROP COLUMN branched_from;
            PRAGMA user_version = 4",
        )
        .unwrap();
    let found = library.json("find GPU-2");
    assert_eq!(found["matches"][0]["release"]["version"], "1.0.0+102-1", "{found:#}");
}

#[test]
fn find_and_diff_see_a_change_that_is_only_in_a_dependency() {
    let library = stack(&PAIR);
    library.json("release --all");
    library.push_in("bottom", "GPU-9 - Fix the queue", "echo '// more' >>bottom.c");
    library.json("release --all");

    let diff = library.json("diff 101 102 --project app");
    let change = &diff["gained"]["changes"][0];
    assert_eq!(change["project"], "bottom");
    assert_eq!(change["summary"], "Fix the queue");
    assert_eq!(
        diff["needs"],
        json!([{ "project": "bottom", "from": "1.0.0+101-1", "to": "1.0.0+102-1" }])
    );
    library
        .run("diff 102 101 --project app")
        .ok()
        .stdout_has("Fix the queue")
        .never_prints("0 changes");

    let found = library.json("find GPU-9 --project app");
    let first = &found["matches"][0]["first_built_against"];
    assert_eq!(first, &json!({ "project": "app", "version": "1.0.0+102-1" }));
}
