-- Schema 2 records each attempt, allows promotions and rollbacks to be open, and keeps a request
-- unserved until a plan has been computed for it.

CREATE TABLE attempts (
    run INTEGER NOT NULL REFERENCES runs,
    number INTEGER NOT NULL,
    trigger TEXT NOT NULL,
    started_at TEXT NOT NULL,
    finished_at TEXT,
    outcome TEXT NOT NULL,
    step TEXT,
    message TEXT,
    PRIMARY KEY (run, number)
) STRICT, WITHOUT ROWID;
-- Schema 1 kept only the latest attempt.
INSERT INTO attempts
SELECT id, 1, report ->> 'trigger', report ->> 'started_at', report ->> 'finished_at', outcome,
       report ->> '$.error.step', replace(substr(report ->> '$.error.message', 1, 300), char(10), ' ')
FROM runs WHERE json_valid(report);

DROP INDEX one_open_run;
CREATE UNIQUE INDEX one_open_release ON runs (project) WHERE open AND kind = 'release';
CREATE INDEX open_runs ON runs (project, id) WHERE open;
-- An interrupted promotion or rollback still has to be finished, unless the project has a later
-- run.
UPDATE runs SET open = 1
WHERE outcome = 'running' AND kind != 'release' AND id IN (SELECT max(id) FROM runs GROUP BY project);

-- From this schema on, `origin` can also be 'schedule'.
ALTER TABLE requests ADD COLUMN served INTEGER NOT NULL DEFAULT 0;
UPDATE requests SET served = after_run < (SELECT coalesce(max(id), 0) FROM runs
                                          WHERE project = requests.project AND kind = 'release');
ALTER TABLE requests DROP COLUMN after_run;
