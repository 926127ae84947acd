-- A backup holds a row here. The first engine to open it puts its unfinished work in doubt, and fills in restored_at.
CREATE TABLE backups (taken_at DOUBLE PRECISION NOT NULL, restored_at DOUBLE PRECISION);

-- Where an open turn's journal stood when it was last restored from a backup.
ALTER TABLE turns ADD COLUMN restored_seq INTEGER;

-- Deliveries keep their order within a target and a session, and only time spent trying counts against them.
ALTER TABLE deliveries ADD COLUMN session TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN tried_seconds DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE deliveries SET session = coalesce((SELECT session FROM turns WHERE turns.n = deliveries.turn), target)
WHERE status <> 'sent';
DROP INDEX unsent_deliveries;
CREATE INDEX unsent_deliveries ON deliveries (target, session, n) WHERE status = 'pending' OR status = 'sending';

-- What another session sends to a chat is news to that chat's session, until its next turn takes it into its history.
ALTER TABLE deliveries ADD COLUMN is_news BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX news_for_a_chat ON deliveries (target, n) WHERE is_news;

-- A history that a process has cached holds only while this count stands.
CREATE TABLE deletions (turns BIGINT NOT NULL);
INSERT INTO deletions (turns) VALUES (0);

CREATE FUNCTION count_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE deletions SET turns = turns + 1;
    RETURN NULL;
END $$;

CREATE TRIGGER a_deletion_is_counted AFTER DELETE ON turns FOR EACH ROW EXECUTE FUNCTION count_deletion();
