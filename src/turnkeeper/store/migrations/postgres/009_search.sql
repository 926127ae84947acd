-- As ../sqlite/009_search.sql, where each change is explained.

CREATE TABLE unindexed (up_to BIGINT NOT NULL);
INSERT INTO unindexed (up_to) SELECT n FROM turns ORDER BY n DESC LIMIT 1;

TRUNCATE texts;
DROP INDEX words_of_texts;
DROP FUNCTION words_of;

-- A row's terms, and its era. The cost keeps the planner from calling this on rows, when the index would answer.
CREATE FUNCTION terms_of(turn BIGINT, body TEXT) RETURNS TEXT[] LANGUAGE plpgsql IMMUTABLE COST 100000 AS $$
BEGIN
    RETURN array_remove(string_to_array(btrim(body), ' '), E'\n') || ('era:' || turn / 4096);
END $$;

-- Every lookup reads the whole list of pending rows, so that list is kept short.
CREATE INDEX words_of_texts ON texts USING gin (terms_of(rowid, body)) WITH (gin_pending_list_limit = 128);
