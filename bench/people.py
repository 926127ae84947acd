"""Members' lists and searches over HTTP, among 10,000 users and a million turns; and what checking a key costs."""

import asyncio
import contextlib
import statistics
import sys
import time
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import aiohttp
import apsw
import asyncpg

from bench import population
from bench.population import COLUMNS, WORDS, key_of
from bench.rig import KEY, Site, client, new_site
from tests.support.stores import Postgres
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.gateway.keyring import Keyring

TRIES = 5
KEYS = {"heaviest member": key_of(0), "10th member": key_of(9), "1,000th member": key_of(999), "owner": KEY}
SPRING = f"since={date.today() - timedelta(270)}&until={date.today() - timedelta(240)}"
DAY = f"since={date.today() - timedelta(100)}&until={date.today() - timedelta(100)}"
FILTERS = (
    *("status=failed", "status=stopped", "status=waiting", "reason=step_limit", "origin=cron", "origin=cli"),
    *("status=failed&origin=cron", "status=completed&reason=provider_auth", SPRING, f"{SPRING}&status=failed"),
    *(DAY, "session=chat", "session=chat&status=failed", "session=chat&origin=api", "session=s1&status=completed"),
)
LISTS = [
    *("turns", *(f"turns?{query}" for query in FILTERS), "sessions", "sessions/chat/messages"),
    *("deliveries", *(f"deliveries?status={status}" for status in ("sent", "dead", "pending"))),
    *(
        "jobs",
        "jobs?state=paused",
        "jobs?state=active",
        "tasks",
        "tasks?state=done",
        "tasks?state=blocked",
        "approvals",
    ),
]
# Words are given by their rank. The commonest is in a third of the turns, and the 40,000th in one in 10,000.
QUERIES = [
    *("+".join(WORDS[rank] for rank in ranks) for ranks in ([0], [300], [40_000], [0, 1, 2], [5, 200, 3000, 20_000])),
    "what+did+we+" + "+".join(WORDS[rank] for rank in (1, 10, 30, 100, 400, 1000, 5000, 30_000)),
    *("absent", "to+be+or+not+to+be"),
]
SEARCHES = [
    *(f"turns?search={query}" for query in QUERIES),
    *(f"turns?search={QUERIES[4]}&{query}" for query in FILTERS),
]


def fill_sqlite(path: Path) -> None:
    with contextlib.closing(apsw.Connection(str(path))) as db:
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        db.execute("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-1000000; BEGIN").fetchall()
        for batch in population.batches():
            for table, rows in batch.items():
                db.executemany(f"INSERT INTO {table} ({COLUMNS[table]}) VALUES ({','.join('?' * len(rows[0]))})", rows)
        db.execute("COMMIT; PRAGMA journal_mode=WAL").fetchall()


async def fill_postgres(url: str) -> None:
    """The search index is built last, which is quicker. The vacuum is what autovacuum would do soon afterwards."""
    settings = {"search_path": "turnkeeper", "session_replication_role": "replica", "maintenance_work_mem": "1GB"}
    db = await asyncpg.connect(url, server_settings=settings)
    index = await db.fetchval("SELECT pg_get_indexdef('words_of_texts'::regclass)")
    await db.execute("DROP INDEX words_of_texts")
    for batch in population.batches():
        for table, rows in batch.items():
            await db.copy_records_to_table(table, records=rows, columns=COLUMNS[table].split(", "))
    await db.execute(index)
    await db.execute("VACUUM ANALYZE")
    await db.close()


async def milliseconds(http: aiohttp.ClientSession, url: str, key: str) -> float:
    times = []
    for _ in range(TRIES):
        began = time.perf_counter()
        async with http.get(url, headers={"Authorization": f"Bearer {key}"}) as response:
            await response.read()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


async def requests(site: Site) -> None:
    node = await site.node()
    async with client() as http:
        for who, key in KEYS.items():
            for kind, paths in {"lists": LISTS, "searches": SEARCHES}.items():
                own = [path for path in paths if key != KEY or "sessions/" not in path]
                times = {path: await milliseconds(http, f"{node.url}/v1/{path}", key) for path in own}
                print(f"{who}, {len(own)} {kind}: median {statistics.median(times.values()):.0f} ms")
                for path in sorted(times, key=times.__getitem__, reverse=True)[:3]:
                    print(f"{times[path]:8.0f} ms  /v1/{path}")
    node.kill()


async def key_checks(site: Site, url: str) -> None:
    """Counts the store's reads while 100 known keys are checked over and over for five seconds."""
    home = site.folder / "keys"
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'[store]\nurl = "{url}"')
    async with open_store(load_home(home if url else site.folder)) as store:
        reads, checks, read = 0, 0, store.read

        async def counted(*arguments: Any) -> Any:
            nonlocal reads
            reads += 1
            return await read(*arguments)

        store.read, keyring = counted, Keyring(store, KEY)
        for rank in range(100):
            await keyring.user_of(key_of(rank))
        first, end = reads, time.monotonic() + 5
        while time.monotonic() < end:
            checks += bool(await keyring.user_of(key_of(checks % 100)))
            await asyncio.sleep(0)
        await keyring.close()
    print(f"keys: {first} reads to meet 100 keys, then {reads - first} reads for {checks:,} checks in 5 s")


async def main(store: str) -> None:
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Postgres(durable=False)).new_database() if store == "postgres" else ""
        site = stack.enter_context(new_site("http://127.0.0.1:9", f'[store]\nurl = "{url}"\n'))
        site.cli("turns", "list").check_returncode()  # makes the tables
        await (fill_postgres(url) if url else asyncio.to_thread(fill_sqlite, site.folder / "state.db"))
        print(f"On {store}, the median of {TRIES} tries of each request, for pages of up to 100:")
        await requests(site)
        await key_checks(site, url)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("sqlite", "postgres"):
        if name not in ("sqlite", "postgres"):
            sys.exit("Give sqlite, postgres, or neither for both.")
        asyncio.run(main(name))
