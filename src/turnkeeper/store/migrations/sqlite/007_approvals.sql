-- What people have approved for always.
CREATE TABLE approvals (
    n          INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    person     TEXT NOT NULL,  -- ORIGIN:USER from a chat; empty for the operator
    rule       TEXT NOT NULL,  -- JSON, with its secrets sealed
    created_at REAL NOT NULL
) STRICT;

CREATE INDEX approvals_of_a_person ON approvals (person);
