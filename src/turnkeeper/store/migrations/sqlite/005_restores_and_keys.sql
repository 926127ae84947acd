-- A backup holds a row here. The first engine to open it puts its unfinished work in doubt, and fills in restored_at.
CREATE TABLE backups (taken_at REAL NOT NULL, restored_at REAL) STRICT;

-- Where an open turn's journal stood when it was last restored from a backup.
ALTER TABLE turns ADD COLUMN restored_seq INTEGER;

-- Deliveries keep their order within a target and a session, and only time spent trying counts against them.
ALTER TABLE deliveries ADD COLUMN session TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN tried_seconds REAL NOT NULL DEFAULT 0;
UPDATE deliveries SET session = coalesce((SELECT session FROM turns WHERE turns.n = deliveries.turn), target)
WHERE status <> 'sent';
DROP INDEX unsent_deliveries;
CREATE INDEX unsent_deliveries ON deliveries (target, session, n) WHERE status = 'pending' OR status = 'sending';

-- What another session sends to a chat is news to that chat's session, until its next turn takes it into its history.
ALTER TABLE deliveries ADD COLUMN is_news INTEGER NOT NULL DEFAULT 0;
CREATE INDEX news_for_a_chat ON deliveries (target, n) WHERE is_news;

-- A history that a process has cached holds only while this count stands.
CREATE TABLE deletions (turns INTEGER NOT NULL) STRICT;
INSERT INTO deletions (turns) VALUES (0);

CREATE TRIGGER a_deletion_is_counted AFTER DELETE ON turns
BEGIN UPDATE deletions SET turns = turns + 1; END;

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

-- For an OpenAI-style request with no key, which an SDK may retry by itself. `hung_up` says that its connection broke.
ALTER TABLE turns ADD COLUMN admitted_by TEXT;                     -- the process that held that connection
ALTER TABLE turns ADD COLUMN retries INTEGER NOT NULL DEFAULT 0;   -- that joined it while it was open
UPDATE turns SET admitted_by = '' WHERE ended_at IS NULL AND digest IS NOT NULL AND dedup_key IS NULL;

-- Such a turn whose caller has had the ending, where the turn's own row would suggest that it was lost.
CREATE TABLE receipts (turn INTEGER PRIMARY KEY REFERENCES turns (n) ON DELETE CASCADE) STRICT;

-- The id of the first turn of its history. Empty in a history that a remote agent knows by its session's name alone.
ALTER TABLE turns ADD COLUMN history_id TEXT NOT NULL DEFAULT '';
-- A remote agent's id for it, once that agent has responded. Empty if it gives none.
ALTER TABLE turns ADD COLUMN remote_turn TEXT;

-- Keys that were stopped before their request came. They are hashed.
CREATE TABLE stopped_keys (dedup_key TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- As in `turns`: a hashed idempotency key, and the digest of the request that came with it.
ALTER TABLE jobs ADD COLUMN dedup_key TEXT;
ALTER TABLE jobs ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_job_per_key ON jobs (dedup_key) WHERE dedup_key IS NOT NULL;

ALTER TABLE tasks ADD COLUMN dedup_key TEXT;
ALTER TABLE tasks ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_task_per_key ON tasks (dedup_key) WHERE dedup_key IS NOT NULL;

ALTER TABLE task_comments ADD COLUMN dedup_key TEXT;
ALTER TABLE task_comments ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_comment_per_key ON task_comments (dedup_key) WHERE dedup_key IS NOT NULL;
