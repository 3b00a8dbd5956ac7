-- Schema 4 records the changes and the contents of each release, for `find` and `diff`, and who
-- requested each action. These records are never pruned.

ALTER TABLE attempts ADD COLUMN caller TEXT;
ALTER TABLE runs ADD COLUMN cancelled_by TEXT;
CREATE INDEX moves ON runs (project, id) WHERE kind != 'release';
CREATE INDEX accepted_breaks ON runs (project, id)
WHERE json_valid(report) AND report ->> 'abi_break_accepted' IS NOT NULL;

-- The actions that operators have requested through HTTP.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at TEXT NOT NULL,
    operator TEXT NOT NULL,
    project TEXT NOT NULL,
    -- As the API takes it.
    request TEXT NOT NULL,
    title TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'running',
    run INTEGER,
    message TEXT
) STRICT;

-- The runs that have published a new version.
CREATE TABLE releases (
    run INTEGER PRIMARY KEY REFERENCES runs,
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    channel TEXT NOT NULL,
    -- A release holds the changes of the earlier ones. But after a withdrawal the next notes start
    -- further back, and list anew what is still on the branch. This is the run that has done so.
    passed_by INTEGER,
    -- How many of its commits were only counted.
    unread INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX releases_by_project ON releases (project, run, passed_by, unread);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES releases,
    commit_id TEXT NOT NULL,
    author TEXT NOT NULL,
    summary TEXT NOT NULL,
    -- JSON, as in the notes.
    tickets TEXT NOT NULL
) STRICT;
CREATE INDEX changes_by_run ON changes (run);
CREATE INDEX changes_by_commit ON changes (commit_id, run);

CREATE TABLE tickets (
    id TEXT NOT NULL COLLATE NOCASE,
    change INTEGER NOT NULL,
    PRIMARY KEY (id, change)
) STRICT, WITHOUT ROWID;

-- The full-text index of each change's summary and tickets. The row id is the id of the change.
CREATE VIRTUAL TABLE words USING fts5(text, content = '', columnsize = 0);

-- The contents of each target's packages. Exports and toolchains are large and seldom change, so
-- releases share them.
CREATE TABLE contents (
    run INTEGER NOT NULL REFERENCES releases,
    target TEXT NOT NULL,
    packages TEXT NOT NULL,
    exports TEXT NOT NULL REFERENCES shared,
    toolchain TEXT NOT NULL REFERENCES shared,
    PRIMARY KEY (run, target)
) STRICT;

CREATE TABLE shared (
    sha256 TEXT PRIMARY KEY,
    -- JSON in zstd.
    body BLOB NOT NULL
) STRICT;

CREATE VIEW published AS
SELECT id, project, report ->> 'version', report ->> 'channel' FROM runs
WHERE kind = 'release' AND json_valid(report) AND report ->> 'version' IS NOT NULL
  AND (outcome IN ('released', 'withdrawn')
       OR EXISTS (SELECT 1 FROM steps WHERE run = runs.id AND step = 'publish' AND status = 'done'));

-- Indexing is a trigger, so that releases from earlier schemas and new releases are indexed in the
-- same way.
CREATE TRIGGER index_release AFTER INSERT ON releases BEGIN
    UPDATE releases SET passed_by = NEW.run
    WHERE project = NEW.project AND passed_by IS NULL AND run < NEW.run AND run > coalesce((
        SELECT run FROM releases WHERE project = NEW.project AND run < NEW.run AND version NOT IN (
            SELECT coalesce(report ->> 'version', '') FROM runs INDEXED BY moves
            WHERE project = NEW.project AND kind != 'release' AND id < NEW.run
              AND EXISTS (SELECT 1 FROM steps WHERE run = runs.id AND step = 'withdraw' AND status = 'done')
              AND json_valid(report) AND report ->> 'channel' = NEW.channel)
        ORDER BY run DESC LIMIT 1), 0);

    INSERT INTO changes (run, commit_id, author, summary, tickets)
    SELECT NEW.run, value ->> 'commit', value ->> 'author', value ->> 'summary', value -> 'tickets'
    FROM documents, json_each(iif(json_valid(body), body, '{}'), '$.changes')
    WHERE documents.run = NEW.run AND name IN ('notes', 'unlisted');

    UPDATE releases SET unread = coalesce((
        SELECT body ->> 'more_changes' FROM documents
        WHERE run = NEW.run AND name IN ('notes', 'unlisted') AND json_valid(body)
        ORDER BY name = 'unlisted' DESC LIMIT 1), 0)
    WHERE run = NEW.run;
    DELETE FROM documents WHERE run = NEW.run AND name = 'unlisted';

    INSERT OR IGNORE INTO tickets
    SELECT value ->> 'id', changes.id FROM changes, json_each(changes.tickets) WHERE run = NEW.run;

    INSERT INTO words (rowid, text)
    SELECT changes.id, summary || ' ' || coalesce((SELECT group_concat(value ->> 'id', ' ') FROM json_each(changes.tickets)), '')
    FROM changes WHERE run = NEW.run;
END;

INSERT INTO releases (run, project, version, channel) SELECT * FROM published ORDER BY id;
