-- Each observer has its own cursors and happenings. A row that names none is for all of them, and is not yet shared out.
CREATE TABLE cursors (
    turn     INTEGER NOT NULL REFERENCES turns (n) ON DELETE CASCADE,
    session  TEXT NOT NULL,
    owner    TEXT NOT NULL,
    seq      INTEGER NOT NULL DEFAULT 0,  -- the last entry that the observer has been told of
    observer TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (turn, observer)
) STRICT, WITHOUT ROWID;

INSERT INTO cursors (turn, session, owner, seq) SELECT turn, session, owner, seq FROM unobserved;
DROP TABLE unobserved;
ALTER TABLE cursors RENAME TO unobserved;
CREATE INDEX unobserved_by_an_observer ON unobserved (observer, session, turn);

ALTER TABLE happenings ADD COLUMN observer TEXT NOT NULL DEFAULT '';
CREATE INDEX happenings_for_an_observer ON happenings (observer, owner, n);

-- The console's sign-in tickets, hashed. Any gateway of the store honours one, once.
CREATE TABLE tickets (
    digest     TEXT PRIMARY KEY,
    expires_at REAL NOT NULL
) STRICT, WITHOUT ROWID;
