-- What is known about the current releases and the distributions that they run on. `body` is JSON.
CREATE TABLE rechecks (
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    target TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (project, version, target)
) STRICT;
