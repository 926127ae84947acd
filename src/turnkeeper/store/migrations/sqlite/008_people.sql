-- Everything belongs to a space: a user's, or a group's, whose name begins with #. What is here already is the owner's.
ALTER TABLE sessions ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
ALTER TABLE sessions ADD COLUMN account TEXT;  -- for a direct chat: who is in it, as CHANNEL:ID
CREATE INDEX sessions_of_a_space ON sessions (space, updated_at, name);
CREATE INDEX direct_chats ON sessions (account) WHERE account IS NOT NULL;

ALTER TABLE turns ADD COLUMN person TEXT NOT NULL DEFAULT 'owner';  -- the user who asked
CREATE INDEX turns_of_a_person ON turns (person, n);

ALTER TABLE deliveries ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
CREATE INDEX deliveries_of_a_space ON deliveries (space, n);
ALTER TABLE jobs ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
CREATE INDEX jobs_of_a_space ON jobs (space, n);
ALTER TABLE tasks ADD COLUMN space TEXT NOT NULL DEFAULT 'owner';
CREATE INDEX tasks_of_a_space ON tasks (space, n);
UPDATE approvals SET person = 'owner' WHERE person = '';

-- A chat's latest message says whether the chat is a group. A group takes the jobs that were made in it.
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
