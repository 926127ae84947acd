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
