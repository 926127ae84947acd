"""Looking for damage. PostgreSQL checks a page when it reads it, so every table and ordered index is read.

Blobs are left to their own check, which compares hashes.
"""

from turnkeeper.store.postgres.database import DAMAGE, Database

_TABLE_SCANS = """
    SELECT format('SELECT sum(length(one::text)) FROM %s one', oid::regclass) FROM pg_class
    WHERE relnamespace = 'turnkeeper'::regnamespace AND relkind = 'r' AND relname <> 'blob_chunks'"""
_INDEX_SCANS = """
    SELECT format('SELECT count(*) FROM (SELECT FROM %s WHERE %s ORDER BY %s OFFSET 0) one', indrelid::regclass,
                  coalesce(pg_get_expr(indpred, indrelid), 'TRUE'),
                  (SELECT string_agg(pg_get_indexdef(indexrelid, n, TRUE), ', ' ORDER BY n)
                   FROM generate_series(1, indnkeyatts) n))
    FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam
    WHERE relnamespace = 'turnkeeper'::regnamespace AND amname = 'btree'"""
_SEARCH = "SELECT count(*) FROM texts WHERE terms_of(rowid, body) @> '{}'"  # This reads the whole index.
_BY_INDEX = "SET enable_seqscan = off; SET enable_sort = off; SET enable_incremental_sort = off"


async def problems(database: Database) -> list[str]:
    found = []
    async with database.connected("doctor") as connection:
        tables, indexes = [[scan for (scan,) in await connection.fetch(one)] for one in (_TABLE_SCANS, _INDEX_SCANS)]
        for statement in (*tables, _BY_INDEX, *indexes, _SEARCH):
            try:
                await connection.execute(statement)
            except DAMAGE as error:
                found.append(database.describe_damage(error))
    return list(dict.fromkeys(found))
