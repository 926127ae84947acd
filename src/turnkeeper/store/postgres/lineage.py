"""Noticing that the database has been restored from a dump, or cloned.

The table `lineage` names the database, the table and the transaction that its row was written to and by. A replica, a
failover and pg_upgrade keep all three. A restore writes the row anew, so they no longer match what the row says.
"""

import contextlib
import logging
from typing import Any

import asyncpg

log = logging.getLogger(__name__)

_HERE = "(SELECT oid FROM pg_database WHERE datname = current_database())::bigint, 'lineage'::regclass::oid::bigint"
_IS_THE_SAME = f"SELECT bool_and((database, relation, written_by) = ({_HERE}, xmin::text::bigint)) FROM lineage"
_RECORD = f"""
    DELETE FROM lineage;
    INSERT INTO lineage SELECT {_HERE}, pg_current_xact_id()::text::bigint % 4294967296"""
# The dump's own time is not known, so the latest activity in the dump is used. The dump's nodes are long gone.
_MARK = """
    INSERT INTO backups (taken_at) SELECT coalesce(
        greatest((SELECT max(updated_at) FROM sessions), (SELECT extract(epoch FROM max(seen_at)) FROM nodes)), 0);
    DELETE FROM nodes"""


async def check(connection: "asyncpg.Connection[Any]") -> None:
    """A restored database is marked as a backup. A new database only gets its first row in `lineage`."""
    if await connection.fetchval(_IS_THE_SAME):
        return
    with contextlib.suppress(asyncpg.ReadOnlySQLTransactionError):  # A process that can write will mark it.
        async with connection.transaction():
            await connection.execute("LOCK TABLE lineage IN EXCLUSIVE MODE")
            is_the_same = await connection.fetchval(_IS_THE_SAME)  # another node may have been first
            if is_the_same is False:
                await connection.execute(_MARK)
                log.warning("The database has been restored or cloned, so its unfinished work is in doubt.")
            if not is_the_same:
                await connection.execute(_RECORD)
