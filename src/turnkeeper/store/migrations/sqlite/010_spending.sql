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
