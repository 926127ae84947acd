-- As ../sqlite/010_spending.sql, where each change is explained.

CREATE TABLE spending (
    person             TEXT NOT NULL,
    length             INTEGER NOT NULL,
    quarter            BIGINT NOT NULL,
    job                TEXT NOT NULL,
    model              TEXT NOT NULL,
    stripe             INTEGER NOT NULL,
    calls              BIGINT NOT NULL DEFAULT 0,
    unpriced_calls     BIGINT NOT NULL DEFAULT 0,
    input_tokens       BIGINT NOT NULL DEFAULT 0,
    output_tokens      BIGINT NOT NULL DEFAULT 0,
    cache_read_tokens  BIGINT NOT NULL DEFAULT 0,
    cache_write_tokens BIGINT NOT NULL DEFAULT 0,
    spent              DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (person, length, quarter, job, model, stripe)
);
CREATE INDEX spending_of_a_job ON spending (job, quarter) WHERE job <> '';

INSERT INTO spending (
    person, length, quarter, job, model, stripe, calls, unpriced_calls, input_tokens, output_tokens, spent
)
SELECT 'owner', 1, hour * 4, '', '', 0, sum(model_calls), sum(CASE WHEN spent = 0 THEN model_calls ELSE 0 END),
    sum(input_tokens), sum(output_tokens), sum(spent)
FROM (
    SELECT hour, model_calls, input_tokens, output_tokens, spent FROM tallies
    UNION ALL SELECT CAST(floor(started_at / 3600) AS BIGINT), model_calls, input_tokens, output_tokens, spent
    FROM turns WHERE ended_at IS NULL AND started_at IS NOT NULL
) earlier WHERE input_tokens + output_tokens + spent > 0 GROUP BY hour;
INSERT INTO spending (person, length, quarter, job, model, stripe, spent)
SELECT 'owner', 96, quarter / 96 * 96, '', '', 0, sum(spent) FROM spending GROUP BY 3;
INSERT INTO spending SELECT '', length, quarter, job, model, stripe, calls, unpriced_calls, input_tokens, output_tokens,
    cache_read_tokens, cache_write_tokens, spent FROM spending;

CREATE TABLE budget_notices (
    person  TEXT NOT NULL,
    name    TEXT NOT NULL,
    said_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (person, name)
);
