-- `texts` now holds terms and labels, and not plain text. The turns up to this one have yet to be indexed that way, and
-- the row goes once they all are.
CREATE TABLE unindexed (up_to INTEGER NOT NULL) STRICT;
INSERT INTO unindexed (up_to) SELECT n FROM turns ORDER BY n DESC LIMIT 1;
