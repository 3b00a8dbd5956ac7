-- Schema 5: tickets from anywhere in a commit message, and the form that asked for an action.

-- Whether the release's full messages and its merges have been searched for tickets.
ALTER TABLE releases ADD COLUMN is_searched INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unsearched_releases ON releases (project, run) WHERE NOT is_searched;

-- The random id of a confirmation page, so that sending its form twice acts once.
ALTER TABLE actions ADD COLUMN form TEXT;
CREATE UNIQUE INDEX actions_by_form ON actions (form);
