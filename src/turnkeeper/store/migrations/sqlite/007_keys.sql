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
