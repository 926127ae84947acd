-- As ../sqlite/009_search.sql, where each change is explained.

CREATE TABLE unindexed (up_to BIGINT NOT NULL);
INSERT INTO unindexed (up_to) SELECT n FROM turns ORDER BY n DESC LIMIT 1;

-- Every row is about to be written anew from the journals, and an empty table is indexed at once.
TRUNCATE texts;
DROP INDEX words_of_texts;
DROP FUNCTION words_of;

-- A row's terms, and its era. A row of plain text, which a copy from SQLite may bring, does not end with a space.
-- The cost keeps the planner from calling this on rows, when the index would answer.
CREATE FUNCTION terms_of(turn BIGINT, body TEXT) RETURNS TEXT[] LANGUAGE plpgsql IMMUTABLE COST 100000 AS $$
BEGIN
    RETURN CASE WHEN right(body, 1) = ' '
        THEN array_remove(string_to_array(btrim(body), ' '), E'\n') || ('era:' || turn / 4096) END;
END $$;

-- Every lookup reads the whole list of pending rows, so that list is kept short.
CREATE INDEX words_of_texts ON texts USING gin (terms_of(rowid, body)) WITH (gin_pending_list_limit = 128);
