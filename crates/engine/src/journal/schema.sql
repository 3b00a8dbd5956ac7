-- Schema 1, together with outbox.sql and requests.sql. Times are RFC 3339 in UTC. `target` names a
-- distribution and an architecture, and is always '' in this schema.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,
    outcome TEXT NOT NULL,
    -- Whether a later `release` can finish it.
    open INTEGER NOT NULL,
    -- The number, once the remote has accepted the bump.
    reserved_build INTEGER,
    reserved_revision INTEGER,
    crashes INTEGER NOT NULL DEFAULT 0,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- Whether the log, the packages and the plan are gone.
    pruned INTEGER NOT NULL DEFAULT 0,
    -- The run's JSON object, without its packages.
    report TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_project ON runs (project, id);
CREATE INDEX runs_by_outcome ON runs (project, outcome, id);
CREATE INDEX runs_by_number ON runs (project, reserved_build, reserved_revision);
CREATE INDEX runs_with_files ON runs (project, id) WHERE NOT pruned;
CREATE UNIQUE INDEX one_open_run ON runs (project) WHERE open;

-- A run's large JSON values, such as its plan and its notes.
CREATE TABLE documents (
    run INTEGER NOT NULL REFERENCES runs,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (run, name)
) STRICT;

CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs,
    target TEXT NOT NULL DEFAULT '',
    step TEXT NOT NULL,
    status TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    started_at TEXT NOT NULL,
    seconds REAL,
    summary TEXT NOT NULL,
    PRIMARY KEY (run, target, step)
) STRICT;

CREATE TABLE artifacts (
    run INTEGER NOT NULL REFERENCES runs,
    target TEXT NOT NULL DEFAULT '',
    name TEXT NOT NULL,
    architecture TEXT NOT NULL,
    -- Relative to the run's directory, so that the state directory can move.
    file TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (run, target, file)
) STRICT;

CREATE TABLE projects (
    name TEXT PRIMARY KEY,
    -- Why automatic releases are paused, if they are.
    paused TEXT,
    -- The line and zone whose firings have all been dealt with up to `scheduled_until`.
    schedule TEXT,
    scheduled_until TEXT
) STRICT;
