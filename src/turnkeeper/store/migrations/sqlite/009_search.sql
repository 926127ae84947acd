-- `texts` now holds terms and labels, and not plain text. The turns up to this one have yet to be indexed that way, and
-- the row goes once they all are.
CREATE TABLE unindexed (up_to INTEGER NOT NULL) STRICT;
INSERT INTO unindexed (up_to) SELECT n FROM turns ORDER BY n DESC LIMIT 1;

-- Dropping a large index would hold up the start. So its tables are set aside, to be erased a little at a time.
ALTER TABLE texts_content RENAME TO stale_content;
ALTER TABLE texts_data RENAME TO stale_data;
DROP TABLE texts;

-- The terms come analysed, and only their presence is looked up.
CREATE VIRTUAL TABLE texts USING fts5 (body, columnsize = 0, detail = none, tokenize = 'ascii');
INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1);
