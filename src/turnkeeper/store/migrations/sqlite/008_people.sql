-- Everything belongs to a space: a user's, or a group's, whose name begins with #. What is here already is the owner's.
ALTER TABLE sessions ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE sessions ADD COLUMN account TEXT;  -- for a direct chat: who is in it, as CHANNEL:ID. Empty if several are
ALTER TABLE sessions ADD COLUMN is_closed INTEGER NOT NULL DEFAULT 0;  -- that account is no longer served
-- For a chat that was direct until other people came: the last turn that was admitted, anywhere, before then.
ALTER TABLE sessions ADD COLUMN private_until INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_of_a_space ON sessions (space, updated_at, name);
CREATE INDEX direct_chats ON sessions (account) WHERE account IS NOT NULL;

ALTER TABLE turns ADD COLUMN person TEXT NOT NULL DEFAULT 'owner';  -- the user who asked
CREATE INDEX turns_of_a_person ON turns (person, n);
ALTER TABLE turns ADD COLUMN has_summary INTEGER NOT NULL DEFAULT 0;  -- it asked for one, which may have failed
ALTER TABLE turns ADD COLUMN is_stale INTEGER NOT NULL DEFAULT 0;  -- it was running as its history was erased

-- The price of the prompt whose reply the turn awaits, if the turn has a budget.
ALTER TABLE turns ADD COLUMN awaited_usd REAL NOT NULL DEFAULT 0;
CREATE INDEX awaited_replies ON turns (n) WHERE awaited_usd > 0 AND ended_at IS NULL;

-- An ended turn can pass to another person or session, as when an account is linked, and can lose its summary.
-- Nothing else of it changes.
DROP TRIGGER an_ending_is_final;
CREATE TRIGGER an_ending_is_final BEFORE UPDATE OF
    n, id, history, origin, sender, dedup_key, digest, hung_up, depth, host, joined, parent, owner, hosted, can_ask,
    status, reason, stop, steered, children, deadline, seq, claim, attempts, model_calls, tool_calls,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd, spent,
    created_at, started_at, ended_at, restored_seq, admitted_by, retries, history_id, remote_turn, is_stale, awaited_usd
ON turns WHEN OLD.ended_at IS NOT NULL
BEGIN SELECT RAISE(ABORT, 'an ended turn never changes'); END;

-- Deleting a user blanks the copies of their words in other people's journals. An entry changes for nothing else.
DROP TRIGGER an_entry_is_final;
CREATE TRIGGER an_entry_is_final BEFORE UPDATE ON entries WHEN instr(NEW.body, '"[Erased with a deleted user.]"') = 0
BEGIN SELECT RAISE(ABORT, 'an entry never changes'); END;

UPDATE turns SET has_summary = TRUE WHERE compacted;
CREATE INDEX summaries ON turns (session, n) WHERE has_summary;

-- Whose words a turn holds, other than those of its session's user: a delivery that it was told of, or its summary.
CREATE TABLE quotations (
    turn   INTEGER NOT NULL REFERENCES turns (n) ON DELETE CASCADE,
    seq    INTEGER NOT NULL,  -- of the entry with the message; 0 for the turn's summary
    place  INTEGER NOT NULL,  -- in the entry's `delivered`
    person TEXT NOT NULL,
    PRIMARY KEY (turn, seq, place, person)
) STRICT;
CREATE INDEX quotations_of_a_person ON quotations (person);

-- After a restore only the owner is served, until an admin has checked whose keys and accounts came back.
ALTER TABLE backups ADD COLUMN suspends_users INTEGER NOT NULL DEFAULT 1;
UPDATE backups SET suspends_users = 0;

ALTER TABLE deliveries ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE deliveries ADD COLUMN is_private INTEGER NOT NULL DEFAULT 0;  -- a note from before others came into its chat
CREATE INDEX deliveries_of_a_space ON deliveries (space, n);
ALTER TABLE jobs ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
CREATE INDEX jobs_of_a_space ON jobs (space, n);
ALTER TABLE tasks ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
CREATE INDEX tasks_of_a_space ON tasks (space, n);
UPDATE approvals SET person = 'owner' WHERE person = '';

-- A chat's latest message says whether the chat is a group. A group takes the jobs and tasks that were made in it.
UPDATE sessions SET account = CASE WHEN chats.id IS NULL THEN chats.sender END,
    space = coalesce('#' || chats.origin || ':' || chats.id, 'owner')
FROM (
    SELECT session, sender, origin,
        CASE WHEN json_valid(body) AND body ->> '$.sender.chat_type' <> 'dm' THEN body ->> '$.sender.chat' END AS id
    FROM turns JOIN entries ON entries.turn = turns.n AND entries.seq = 0
    WHERE n IN (SELECT max(n) FROM turns WHERE sender IS NOT NULL GROUP BY session)
) chats WHERE name = chats.session;
UPDATE jobs SET space = sessions.space FROM sessions WHERE sessions.name = jobs.creator;
UPDATE sessions SET space = jobs.space FROM jobs WHERE sessions.name = 'cron:' || jobs.id;
UPDATE tasks SET space = sessions.space FROM sessions
WHERE substr(sessions.space, 1, 1) = '#' AND state <> 'done' AND state <> 'archived'
  AND replace(card, '"confined":true', '') <> card AND replace(card, '"deliver":["' || name || '"]', '') <> card;
UPDATE sessions SET space = tasks.space FROM tasks WHERE sessions.name = 'board:' || tasks.id AND tasks.space <> 'owner';

-- Users' API keys, hashed. A gateway keeps those that it has met in memory, for as long as `revocations` stands.
CREATE TABLE api_keys (
    n          INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    digest     TEXT NOT NULL UNIQUE,
    person     TEXT NOT NULL,
    created_at REAL NOT NULL
) STRICT;
CREATE INDEX keys_of_a_person ON api_keys (person, n);

CREATE TABLE revocations (keys INTEGER NOT NULL) STRICT;
INSERT INTO revocations (keys) VALUES (0);

-- A stranger's pairing code, and then, once an admin has approved it, the user whose account this is.
CREATE TABLE pairings (
    account    TEXT PRIMARY KEY,
    chat       TEXT NOT NULL,  -- the target where they wrote
    code       TEXT UNIQUE,
    person     TEXT,
    created_at REAL NOT NULL
) STRICT;

-- Hashes of deleted users whom config.toml named. A gateway that started before the deletion no longer serves them.
CREATE TABLE deleted_users (
    n      INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL
) STRICT;
CREATE INDEX deletions_of_a_user ON deleted_users (digest, n);

-- What still guards a chat that is or was private, once its session is deleted. Every name but the channel's is hashed.
-- A chat has a row for each start of its name that may be the room of which it is a thread.
CREATE TABLE deleted_chats (
    chat          TEXT NOT NULL,
    room          TEXT NOT NULL,
    channel       TEXT NOT NULL,
    space         TEXT NOT NULL,               -- this and the next three are as in `sessions`
    account       TEXT,
    is_closed     INTEGER NOT NULL,
    private_until INTEGER NOT NULL,
    has_newcomers INTEGER NOT NULL DEFAULT 0,  -- its room has become a group
    PRIMARY KEY (chat, room)
) STRICT, WITHOUT ROWID;
CREATE INDEX deleted_chats_of_a_room ON deleted_chats (room);

-- The message's chat was found to be a group while the message was waiting to be handled.
ALTER TABLE inbox ADD COLUMN is_overtaken INTEGER NOT NULL DEFAULT 0;

-- `texts` now holds terms and labels, and not plain text. The turns up to this one have yet to be indexed that way, and
-- the row goes once they all are.
CREATE TABLE unindexed (up_to INTEGER NOT NULL) STRICT;
INSERT INTO unindexed (up_to) SELECT n FROM turns ORDER BY n DESC LIMIT 1;

-- Turns that have passed to another person or session, and whose labels in `texts` have yet to follow.
CREATE TABLE mislabelled (turn INTEGER PRIMARY KEY REFERENCES turns (n) ON DELETE CASCADE) STRICT;

-- Dropping a large index would hold up the start. So its tables are set aside, to be erased a little at a time.
ALTER TABLE texts_content RENAME TO stale_content;
ALTER TABLE texts_data RENAME TO stale_data;
DROP TABLE texts;

-- The terms come analysed, and only their presence is looked up.
CREATE VIRTUAL TABLE texts USING fts5 (body, columnsize = 0, detail = none, tokenize = 'ascii');
INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1);

-- The ledger: replies added up, so that a budget is quick to check, and outlasts the deletion of turns.
CREATE TABLE spending (
    person             TEXT NOT NULL,     -- the user; '#' for deleted users; '' for everybody together
    length             INTEGER NOT NULL,  -- in quarters of an hour: 1, or 96 for a day of UTC
    quarter            INTEGER NOT NULL,  -- the first of them, counted from the epoch
    job                TEXT NOT NULL,     -- '' outside jobs
    model              TEXT NOT NULL,
    stripe             INTEGER NOT NULL,  -- keeps a cluster's writers off each other's rows
    calls              INTEGER NOT NULL DEFAULT 0,
    unpriced_calls     INTEGER NOT NULL DEFAULT 0,
    input_tokens       INTEGER NOT NULL DEFAULT 0,
    output_tokens      INTEGER NOT NULL DEFAULT 0,
    cache_read_tokens  INTEGER NOT NULL DEFAULT 0,
    cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    spent              REAL NOT NULL,
    PRIMARY KEY (person, length, quarter, job, model, stripe)
) STRICT, WITHOUT ROWID;
CREATE INDEX spending_of_a_job ON spending (job, quarter) WHERE job <> '';

-- What has been spent so far is the owner's, on no known model. The tallies lack the turns that are still open.
INSERT INTO spending (
    person, length, quarter, job, model, stripe, calls, unpriced_calls, input_tokens, output_tokens, spent
)
SELECT 'owner', 1, hour * 4, '', '', 0, sum(model_calls), sum(CASE WHEN spent = 0 THEN model_calls ELSE 0 END),
    sum(input_tokens), sum(output_tokens), sum(spent)
FROM (
    SELECT hour, model_calls, input_tokens, output_tokens, spent FROM tallies
    UNION ALL SELECT CAST(started_at / 3600 AS INTEGER), model_calls, input_tokens, output_tokens, spent
    FROM turns WHERE ended_at IS NULL AND started_at IS NOT NULL
) earlier WHERE input_tokens + output_tokens + spent > 0 GROUP BY hour;
INSERT INTO spending (person, length, quarter, job, model, stripe, spent)
SELECT 'owner', 96, quarter / 96 * 96, '', '', 0, sum(spent) FROM spending GROUP BY 3;
INSERT INTO spending SELECT '', length, quarter, job, model, stripe, calls, unpriced_calls, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, spent FROM spending;

-- What has been said of a budget in one of its periods, so that it is not said again.
CREATE TABLE budget_notices (
    person  TEXT NOT NULL,  -- '' unless the budget is a user's
    name    TEXT NOT NULL,  -- what was said, of which budget, in which period
    said_at REAL NOT NULL,
    PRIMARY KEY (person, name)
) STRICT, WITHOUT ROWID;
