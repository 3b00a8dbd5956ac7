-- Events, and their deliveries to endpoints. Times in these tables are Unix milliseconds, which SQL
-- can compare.

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- What receivers see. It is random, so that a new journal never repeats one.
    public_id TEXT NOT NULL,
    type TEXT NOT NULL,
    at INTEGER NOT NULL,
    project TEXT,
    run INTEGER REFERENCES runs,
    -- Equal for events that say the same thing again.
    topic TEXT,
    -- Whether the project's releases work, where the event tells.
    healthy INTEGER,
    -- A json webhook's body; NULL once nobody needs it.
    body TEXT
) STRICT;
CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_topic ON events (topic, id) WHERE topic IS NOT NULL;
CREATE INDEX events_by_health ON events (project, healthy, id) WHERE healthy IS NOT NULL;
CREATE INDEX events_with_bodies ON events (id) WHERE body IS NOT NULL;

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    event INTEGER NOT NULL REFERENCES events,
    -- A name, never a URL.
    endpoint TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    attempts INTEGER NOT NULL DEFAULT 0,
    -- When the last attempt ended.
    tried_at INTEGER,
    -- The end of our own back-off, and of a pause that the server asked for.
    due_at INTEGER,
    held_until INTEGER,
    last_error TEXT,
    UNIQUE (event, endpoint)
) STRICT;
CREATE INDEX deliveries_by_state ON deliveries (state, endpoint, id);
