-- As in ../sqlite/006_covering_indexes.sql, which says why.
DROP INDEX due_jobs;
DROP INDEX watched_jobs;
DROP INDEX tasks_by_state;
DROP INDEX tasks_with_a_run;
CREATE INDEX due_jobs ON jobs (state, next_run_at, id);
CREATE INDEX watched_jobs ON jobs (id, counted, watching) WHERE watching;
CREATE INDEX tasks_by_state ON tasks (state, n, id, turn);
CREATE INDEX tasks_with_a_run ON tasks (n, id, turn) WHERE turn IS NOT NULL;
