-- As in ../sqlite/005_restores_and_keys.sql, where each column is explained.

CREATE TABLE backups (taken_at DOUBLE PRECISION NOT NULL, restored_at DOUBLE PRECISION);

ALTER TABLE turns ADD COLUMN restored_seq INTEGER;

ALTER TABLE deliveries ADD COLUMN session TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN tried_seconds DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE deliveries SET session = coalesce((SELECT session FROM turns WHERE turns.n = deliveries.turn), target)
WHERE status <> 'sent';
DROP INDEX unsent_deliveries;
CREATE INDEX unsent_deliveries ON deliveries (target, session, n) WHERE status = 'pending' OR status = 'sending';

ALTER TABLE deliveries ADD COLUMN is_news BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX news_for_a_chat ON deliveries (target, n) WHERE is_news;

CREATE TABLE deletions (turns BIGINT NOT NULL);
INSERT INTO deletions (turns) VALUES (0);

CREATE FUNCTION count_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE deletions SET turns = turns + 1;
    RETURN NULL;
END $$;

CREATE TRIGGER a_deletion_is_counted AFTER DELETE ON turns FOR EACH ROW EXECUTE FUNCTION count_deletion();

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

ALTER TABLE turns ADD COLUMN admitted_by TEXT;
ALTER TABLE turns ADD COLUMN retries INTEGER NOT NULL DEFAULT 0;
UPDATE turns SET admitted_by = '' WHERE ended_at IS NULL AND digest IS NOT NULL AND dedup_key IS NULL;

CREATE TABLE receipts (turn BIGINT PRIMARY KEY REFERENCES turns (n) ON DELETE CASCADE);

ALTER TABLE turns ADD COLUMN history_id TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN remote_turn TEXT;

CREATE TABLE stopped_keys (dedup_key TEXT PRIMARY KEY);

ALTER TABLE jobs ADD COLUMN dedup_key TEXT;
ALTER TABLE jobs ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_job_per_key ON jobs (dedup_key) WHERE dedup_key IS NOT NULL;

ALTER TABLE tasks ADD COLUMN dedup_key TEXT;
ALTER TABLE tasks ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_task_per_key ON tasks (dedup_key) WHERE dedup_key IS NOT NULL;

ALTER TABLE task_comments ADD COLUMN dedup_key TEXT;
ALTER TABLE task_comments ADD COLUMN digest TEXT;
CREATE UNIQUE INDEX one_comment_per_key ON task_comments (dedup_key) WHERE dedup_key IS NOT NULL;

-- Where its one row was written, by which a restored database can tell that it is one.
CREATE TABLE lineage (database BIGINT NOT NULL, relation BIGINT NOT NULL, written_by BIGINT NOT NULL);
