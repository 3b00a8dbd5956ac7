-- Schema 6 stores the hints of a failed action apart from its message.
ALTER TABLE actions ADD COLUMN hints TEXT NOT NULL DEFAULT '{}';
