-- The release requests that the API and push hooks have accepted. Times in this table are Unix
-- milliseconds.

CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    -- 'api' or 'hook'.
    origin TEXT NOT NULL,
    -- The SHA-256 of what a repeat of this request would have in common with it.
    digest TEXT,
    force INTEGER NOT NULL,
    at INTEGER NOT NULL,
    -- Any release run with a higher number has dealt with the request.
    after_run INTEGER NOT NULL,
    UNIQUE (project, origin, digest)
) STRICT;
