-- Schema 7 adds maintenance branches, final versions and snapshots.
--
-- From this schema on, `projects.name`, `requests.project` and `events.project` may also be
-- 'PROJECT@BRANCH'. `projects.name` is 'channel:NAME' for the scheduled promotions into a channel.

-- The maintenance branch of a release, or ''.
ALTER TABLE runs ADD COLUMN branch TEXT NOT NULL DEFAULT '';
DROP INDEX one_open_release;
CREATE UNIQUE INDEX one_open_release ON runs (project, branch) WHERE open AND kind = 'release';
CREATE INDEX maintenance_runs ON runs (project, branch, id) WHERE branch != '';

ALTER TABLE releases ADD COLUMN branch TEXT NOT NULL DEFAULT '';
-- For a maintenance release, the run of the newest release of the main line that it contains.
ALTER TABLE releases ADD COLUMN branched_from INTEGER NOT NULL DEFAULT 0;
DROP INDEX releases_by_project;
CREATE INDEX releases_by_project ON releases (project, run, branch, passed_by, unread);
CREATE INDEX releases_by_version ON releases (project, version);

DROP VIEW published;
CREATE VIEW published AS
SELECT id, project, report ->> 'version', report ->> 'channel', branch, coalesce((
    SELECT max(run) FROM releases
    WHERE releases.project = runs.project AND version = report ->> 'branched_from'), 0)
FROM runs
WHERE kind = 'release' AND json_valid(report) AND report ->> 'version' IS NOT NULL
  AND (outcome IN ('released', 'withdrawn')
       OR EXISTS (SELECT 1 FROM steps WHERE run = runs.id AND step = 'publish' AND status = 'done'));

DROP TRIGGER index_release;
CREATE TRIGGER index_release AFTER INSERT ON releases BEGIN
    UPDATE releases SET passed_by = NEW.run
    WHERE project = NEW.project AND branch = NEW.branch AND passed_by IS NULL AND run < NEW.run
      AND run > coalesce((
        SELECT run FROM releases
        WHERE project = NEW.project AND branch = NEW.branch AND run < NEW.run AND version NOT IN (
            SELECT coalesce(report ->> 'version', '') FROM runs INDEXED BY moves
            WHERE project = NEW.project AND kind != 'release' AND id < NEW.run
              AND EXISTS (SELECT 1 FROM steps WHERE run = runs.id AND step = 'withdraw' AND status = 'done')
              AND json_valid(report) AND report ->> 'channel' = NEW.channel)
        ORDER BY run DESC LIMIT 1), 0);

    -- The notes of a final release repeat the changes of earlier releases.
    INSERT INTO changes (run, commit_id, author, summary, tickets)
    SELECT NEW.run, value ->> 'commit', value ->> 'author', value ->> 'summary', value -> 'tickets'
    FROM documents, json_each(iif(json_valid(body), body, '{}'), '$.changes') AS change
    WHERE documents.run = NEW.run AND name IN ('notes', 'unlisted') AND NOT EXISTS (
        SELECT 1 FROM changes twin CROSS JOIN releases its ON its.run = twin.run
        WHERE twin.commit_id = change.value ->> 'commit' AND its.project = NEW.project
          AND its.run < NEW.run AND its.passed_by IS NULL
          AND (its.branch = NEW.branch OR (its.branch = '' AND its.run <= NEW.branched_from)));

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

-- The creation and the deletion of each snapshot.
CREATE TABLE snapshot_changes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    -- This tells two snapshots of the same name apart.
    created_at TEXT NOT NULL,
    is_deletion INTEGER NOT NULL,
    -- The JSON object that `history` and the event show.
    body TEXT NOT NULL,
    UNIQUE (name, created_at, is_deletion)
) STRICT;
