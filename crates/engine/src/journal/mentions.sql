-- Schema 5 indexes tickets from anywhere in a commit message, and records the form that requested
-- an action.

-- Whether the release's full commit messages and its merge commits have been searched for tickets.
ALTER TABLE releases ADD COLUMN is_searched INTEGER NOT NULL DEFAULT 0;
CREATE INDEX unsearched_releases ON releases (project, run) WHERE NOT is_searched;

-- The random id of a confirmation page, so that submitting its form twice starts only one action.
ALTER TABLE actions ADD COLUMN form TEXT;
CREATE UNIQUE INDEX actions_by_form ON actions (form);
