"""10,000 running turns in one process; and a store of a million turns, under new turns and the console's requests."""

import asyncio
import contextlib
import statistics
import sys
import time

import aiohttp
import apsw

from bench.rig import Node, ask, client, resident_mb
from bench.standard import standard_site, through_gateway
from turnkeeper.store.search.index import body_of

HELD, STORED = 10_000, 1_000_000


async def running() -> None:
    with standard_site() as (site, url):
        node = await site.node()
        async with client() as http:
            await through_gateway(http, node, 1, 1, "first")
            idle = resident_mb(node.process.pid)
            for _ in range(HELD // 50):
                await asyncio.gather(*(ask(http, f"{node.url}/v1/turns", {"input": "HOLD"}) for _ in range(50)))
            while int(await (await http.get(url)).text()) < HELD:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            full = resident_mb(node.process.pid)
    print(
        f"idle: {idle:.0f} MB; with {HELD:,} running turns: {full:.0f} MB, {(full - idle) * 1024 / HELD:.0f} KB a turn"
    )


# Copies of the first turn: ten to a session, over 30 days, 1 in 50 failed, and 1 in 10 delivered.
MULTIPLY = f"""
    PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-300000; BEGIN;
    CREATE TEMP TABLE copies AS WITH RECURSIVE c (k) AS (SELECT 1 UNION ALL SELECT k + 1 FROM c WHERE k < {STORED})
        SELECT k + 100000 AS k, unixepoch() - ({STORED} - k) * 2.5 AS at, k % 50 = 0 AS bad FROM c;
    INSERT INTO sessions (name, created_at, updated_at) SELECT 'c' || (k / 10), min(at), max(at) FROM copies GROUP BY 1;
    INSERT INTO turns (n, id, session, history, origin, owner, hosted, can_ask, status, reason, seq, model_calls,
                       created_at, started_at, ended_at)
        SELECT k, 't_' || k, 'c' || (k / 10), 0, iif(k % 7, 'api', 'cron'), owner, 1, 0, iif(bad, 'failed', status),
               iif(bad, 'provider_auth', reason), seq, model_calls, at, at, at + 1 FROM copies, turns WHERE n = 1;
    INSERT INTO entries SELECT k, seq, once, body FROM copies CROSS JOIN entries WHERE turn = 1 ORDER BY k, seq;
    INSERT INTO texts (rowid, body)
        SELECT n, body_of('Read the notes. rare' || (n % 100000), status, reason, origin, session)
        FROM turns WHERE n > 100000;
    INSERT INTO deliveries (id, target, kind, turn, status, created_at, queued_at, due_at)
        SELECT 'd_' || k, 'webhook:out', 'ending', k, iif(k % 1000, 'sent', 'dead'), at, at, at
        FROM copies WHERE k % 10 = 0;
    INSERT INTO tallies SELECT CAST(at / 3600 AS INTEGER), 1, iif(k % 7, 'api', 'cron'),
            iif(bad, 'provider_auth', 'answered'), k % 6, count(*), count(*), 0, 0, 0, 0
        FROM copies GROUP BY 1, 3, 4, 5;
    COMMIT"""
REQUESTS = [
    *("v1/overview?hours=24", "v1/overview?hours=720", "health", "metrics", "v1/deliveries?status=dead&limit=10"),
    *("v1/sessions?limit=30", "v1/jobs", "v1/tasks?state=blocked", "v1/turns/t_500000", "v1/turns/t_500000/timeline"),
    *(
        f"v1/turns?limit=50&{query}"
        for query in (
            *("", "after=t_200000", "status=waiting", "status=failed", "reason=step_limit", "origin=cron"),
            "session=c20000",
            *("status=limited&origin=api", "status=completed&origin=cli", "status=completed&session=c20000"),
            *("status=completed&reason=provider_auth", "search=rare7", "search=notes", "search=absent"),
            *("search=notes&status=failed", "search=notes&status=stopped", "search=notes&session=c20000"),
            *("search=notes&status=waiting", "search=notes&origin=cli", "search=rare7&origin=api"),
            *("status=queued&origin=api", "session=c20000&origin=api", "status=failed&origin=cron"),
        )
    ),
]


def indexed(text: str, status: str, reason: str, origin: str, session: str) -> str:
    facets = {"person": "owner", "session": session, "status": status, "reason": reason, "origin": origin}
    return body_of(facets, [text], has_searched=False)


async def cpu_a_turn(http: aiohttp.ClientSession, node: Node, name: str) -> float:
    rounds = [await through_gateway(http, node, 640, 32, f"{name}{n}") for n in range(6)]
    return statistics.median(one["cpu"] for one in rounds[1:]) * 1000


async def stored() -> None:
    with standard_site() as (site, _):
        async with client() as http:
            node = await site.node()
            empty = await cpu_a_turn(http, node, "empty")
            node.process.terminate()
            node.process.wait()
            with contextlib.closing(apsw.Connection(str(site.folder / "state.db"))) as db:
                db.create_scalar_function("body_of", indexed)
                db.execute(MULTIPLY).fetchall()
            await node.start()
            slowest = {}
            for path in REQUESTS * 3:
                began = time.perf_counter()
                await (await http.get(f"{node.url}/{path}")).read()
                slowest[path] = max(slowest.get(path, 0), time.perf_counter() - began)
            full, size = await cpu_a_turn(http, node, "full"), (site.folder / "state.db").stat().st_size
    print(f"CPU a turn: {empty:.2f} ms on an empty store, {full:.2f} ms with {STORED:,} turns in {size / 1e9:.1f} GB")
    for path, seconds in sorted(slowest.items(), key=lambda pair: -pair[1])[:8]:
        print(f"{seconds * 1000:6.0f} ms at worst: /{path}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("running", "stored"):
        asyncio.run({"running": running, "stored": stored}[name]())
