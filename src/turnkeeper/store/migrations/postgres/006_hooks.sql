ALTER TABLE unobserved ADD COLUMN observer TEXT NOT NULL DEFAULT '', DROP CONSTRAINT unobserved_pkey,
    ADD PRIMARY KEY (turn, observer);
DROP INDEX unobserved_of_a_session;
CREATE INDEX unobserved_by_an_observer ON unobserved (observer, session, turn);

ALTER TABLE happenings ADD COLUMN observer TEXT NOT NULL DEFAULT '';
CREATE INDEX happenings_for_an_observer ON happenings (observer, owner, n);

CREATE TABLE tickets (
    digest     TEXT PRIMARY KEY,
    expires_at DOUBLE PRECISION NOT NULL
);
