"""A cluster's latencies and throughput. The nodes, PostgreSQL, the model and the load all share this machine."""

import asyncio
import contextlib
import statistics
import time
from datetime import datetime
from pathlib import Path

import aiohttp
from aiohttp import web

from bench.rig import Json, Node, ask, client, completion, cpu_seconds, new_site, serving
from tests.support.stores import Postgres

NODE_TIMEOUT = 3
TURNS, WIDTH = 600, 48
held: "asyncio.Queue[float]" = asyncio.Queue()


async def model(request: web.BaseRequest) -> web.Response:
    """Three calls and two file reads a turn. HOLD is never answered."""
    messages = (await request.json())["messages"]
    if messages[-1]["content"].endswith("HOLD"):
        held.put_nowait(time.time())
        await asyncio.Future()
    reads = sum(message["role"] == "tool" for message in messages)
    return completion(tool="read_file", path="ab"[reads]) if reads < 2 else completion("Done.")


def at(turn: Json, key: str) -> float:
    return datetime.fromisoformat(turn[key]).timestamp()


def database_cpu(postgres: Postgres) -> float:
    total = 0.0
    for child in Path(f"/proc/{postgres.pid}/task/{postgres.pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            total += cpu_seconds(int(child))
    return total


async def throughput(http: aiohttp.ClientSession, nodes: list[Node], postgres: Postgres) -> None:
    async def work(place: int, count: int) -> None:
        for _ in range(count):
            turn = await ask(http, f"{nodes[place % len(nodes)].url}/v1/turns?wait=60", {"input": "Read."})
            assert turn["reason"] == "answered", turn

    def usage() -> tuple[float, ...]:
        return time.monotonic(), database_cpu(postgres), sum(cpu_seconds(node.process.pid) for node in nodes)

    await asyncio.gather(*(work(place, 2) for place in range(WIDTH)))
    before, count = usage(), TURNS // WIDTH * WIDTH
    await asyncio.gather(*(work(place, TURNS // WIDTH) for place in range(WIDTH)))
    wall, database, own = ((after - earlier) / count * 1000 for earlier, after in zip(before, usage(), strict=True))
    print(
        f"{len(nodes)} node(s): {1000 / wall:.0f} turns/s; CPU a turn: database {database:.1f} ms, nodes {own:.1f} ms"
    )


async def main() -> None:
    settings = f'[store]\nurl = "${{STORE_URL}}"\nnode_timeout_seconds = {NODE_TIMEOUT}\n'
    async with serving(model) as url, client() as http:
        with Postgres() as postgres, new_site(url, settings) as site:
            site.environment["STORE_URL"] = postgres.new_database()
            for name in "ab":
                (site.workspace / name).write_text(name)
            first = await site.node()
            await throughput(http, [first], postgres)
            running = []
            for _ in range(31):  # while there is one node, so that it is known to run them
                running.append(await ask(http, f"{first.url}/v1/turns", {"input": "HOLD"}))
                await held.get()
            second, stops = await site.node(), []
            for turn in running[1:]:
                began = time.monotonic()
                assert (await ask(http, f"{second.url}/v1/turns/{turn['id']}/stop", {}))["reason"] == "user_stop"
                stops.append(time.monotonic() - began)
            first.kill()
            killed = time.time()
            takeover = await held.get() - killed
            await first.start()
            await throughput(http, [first, second], postgres)
            await site.node()
            await throughput(http, site.nodes, postgres)
            starts = []
            for n in range(60):
                await asyncio.sleep(0.1)
                turn = await ask(http, f"{site.nodes[n % 3].url}/v1/turns?wait=60", {"input": "Read."})
                starts.append(at(turn, "started_at") - at(turn, "created_at"))
    for name, seconds in {"admission to start, 3 idle nodes": starts, "a stop from another node": stops}.items():
        print(f"{name}: median {statistics.median(seconds) * 1000:.0f} ms, worst {max(seconds) * 1000:.0f} ms")
    print(f"takeover after SIGKILL, with node_timeout_seconds = {NODE_TIMEOUT}: {takeover:.1f} s")


if __name__ == "__main__":
    asyncio.run(main())
