-- As in ../sqlite/007_keys.sql, where each column is explained.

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
