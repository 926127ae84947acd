"""Turns with a side effect and a delivery, while real gateways meet faults at random moments. Exits 1 on a breach.

One node runs on SQLite, and meets SIGKILL and a full disk. Several run on PostgreSQL, and meet SIGKILL, SIGSTOP, a
crash of the database and a cut network.
"""

import argparse
import asyncio
import contextlib
import json
import random
import resource
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator

import aiohttp
from aiohttp import web

from bench.rig import Json, Node, Site, ask, client, completion, new_site, serving
from tests.support.stores import Postgres
from tests.support.wire import Wire

SESSIONS = 40
NODE_TIMEOUT = 3
MOST_OPEN = 120
# Why a command may have left no mark, by what its turn says.
_EXCUSES = {
    "crash_loop": "crash loop",
    "its outcome is unknown": "killed in mid-call",
    f'"exit_code":{128 + signal.SIGXFSZ}': "started on a full disk",
}


def _excuse(turn: Json) -> str:
    said = str(turn["answer"]["text"] if turn["answer"] else turn["reason"])
    return next((excuse for sign, excuse in _EXCUSES.items() if sign in said), said)


class Run:
    def __init__(self, turns: int, seed: int) -> None:
        self.turns, self.chance = turns, random.Random(seed)
        self.accepted: dict[int, str] = {}
        self.delivered: dict[str, list[Json]] = {}
        self.faults: Counter[str] = Counter()
        self.nodes: list[Node] = []
        self.allowed = 0  # how many messages may be sent before the next fault

    async def model(self, request: web.BaseRequest) -> web.Response:
        last = (await request.json())["messages"][-1]
        await asyncio.sleep(self.chance.random() / 20)
        return (
            completion(tool="terminal", command=f"echo {last['content'].split()[-1]} >> marks")
            if last["role"] == "user"
            else completion(last["content"])
        )

    async def webhook(self, request: web.BaseRequest) -> web.Response:
        turn = (await request.json())["data"]
        self.delivered.setdefault(turn["id"], []).append(turn | {"delivery": request.headers["webhook-id"]})
        return web.Response()

    async def send(self, http: aiohttp.ClientSession, session: int) -> None:
        """A caller that sends each message until it is acknowledged."""
        for n in range(session, self.turns, SESSIONS):
            while n >= min(len(self.delivered) + MOST_OPEN, self.allowed):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            body = {"input": str(n), "session": f"s{session}", "deliver": [f"webhook:s{session}"]}
            while n not in self.accepted:
                try:
                    url = f"{self.chance.choice(self.nodes).url}/v1/turns"
                    self.accepted[n] = (await ask(http, url, body, headers={"Idempotency-Key": str(n)}))["id"]
                except (aiohttp.ClientError, TimeoutError):
                    await asyncio.sleep(0.05)

    async def disturb(self, faults: list[str], postgres: Postgres | None, wires: list[Wire]) -> None:
        self.chance.shuffle(faults)
        for moment, fault in zip(sorted(self.chance.sample(range(self.turns), len(faults))), faults, strict=True):
            self.allowed = moment + MOST_OPEN
            while len(self.delivered) < moment:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            await asyncio.sleep(self.chance.random() / 10)
            place = self.chance.randrange(len(self.nodes))
            await self._strike(fault, self.nodes[place], postgres, wires[place] if wires else None)
            self.faults[fault] += 1
        self.allowed = self.turns

    async def _strike(self, fault: str, node: Node, postgres: Postgres | None, wire: Wire | None) -> None:
        if fault == "SIGKILL":
            node.kill()
            await node.start()
        elif fault == "full disk":  # no file of the process may grow, or be written past its first byte
            resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            await asyncio.sleep(2)
            resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        elif fault == "SIGSTOP":
            node.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(NODE_TIMEOUT * self.chance.uniform(0.5, 2.5))
            node.process.send_signal(signal.SIGCONT)
        elif fault == "database crash" and postgres:
            await asyncio.to_thread(postgres.crash)
            await asyncio.sleep(NODE_TIMEOUT + 1)
            await asyncio.to_thread(postgres.start)
        elif wire:
            wire.cut()
            await asyncio.sleep(NODE_TIMEOUT * 3)
            wire.mend()

    def breaches(self, site: Site) -> Iterator[str]:
        stored = {turn["id"]: turn for turn in json.loads(site.cli("turns", "list", "--json").stdout)}
        marks = [int(line) for line in (site.workspace / "marks").read_text().split()]
        print("endings:", dict(Counter(turn["reason"] for turn in stored.values())))
        resumed = sum(turn["attempts"] > 1 for turn in stored.values())
        repeats = sum(len(copies) - 1 for copies in self.delivered.values())
        print(f"{resumed} turns resumed, {len(marks)} effects, {repeats} sends repeated under their id")
        if sorted(stored) != sorted(self.accepted.values()) or len(stored) != self.turns:
            yield f"{len(stored)} turns are stored for {len(self.accepted)} accepted messages of {self.turns}"
        for turn in stored.values():
            copies = {(copy["reason"], copy["delivery"]) for copy in self.delivered.get(turn["id"], ())}
            if [reason for reason, _ in copies] != [turn["reason"]] or turn["reason"] not in ("answered", "crash_loop"):
                yield f"turn {turn['id']} ended as {turn['reason']}, and was delivered as {copies}"
        # An answer repeats its command's result. A command that starts on a full disk fails.
        done = {
            int(one["input"]) for one in stored.values() if one["answer"] and '"exit_code":0' in one["answer"]["text"]
        }
        had_effect = set(marks)
        yield from (f"the command of message {n} succeeded, and had no effect" for n in sorted(done - had_effect))
        excuses = Counter(_excuse(one) for one in stored.values() if int(one["input"]) not in had_effect)
        print("turns with no effect:", dict(excuses))
        yield from (f"a turn had no effect, and says only: {excuse}" for excuse in excuses.keys() - _EXCUSES.values())
        if len(done) < self.turns / 2:
            yield f"only {len(done)} commands succeeded, which proves little"
        yield from (f"the effect of message {n} came {times} times" for n, times in Counter(marks).items() if times > 1)
        told = [int(copies[0]["input"]) for copies in self.delivered.values()]
        for session in range(SESSIONS):
            for order in ([n for n in seen if n % SESSIONS == session] for seen in (marks, told)):
                if order != sorted(order):
                    yield f"session s{session} went out of order: {order}"
        yield from json.loads(site.cli("doctor", "--json").stdout)["problems"]


async def main(nodes: int, turns: int, kills: int, seed: int) -> bool:
    run, began = Run(turns, seed), time.monotonic()
    async with contextlib.AsyncExitStack() as stack:
        model, hook = [await stack.enter_async_context(serving(handler)) for handler in (run.model, run.webhook)]
        settings = "".join(f'[webhooks.s{n}]\nurl = "{hook}"\nretry_seconds = 0.1\n' for n in range(SESSIONS))
        settings += f'[store]\nurl = "${{STORE_URL}}"\nnode_timeout_seconds = {NODE_TIMEOUT}\n'
        postgres, wires = stack.enter_context(Postgres()) if nodes > 1 else None, []
        site = stack.enter_context(new_site(model, settings))
        if postgres:
            url = site.environment["STORE_URL"] = postgres.new_database()
            wires = [await stack.enter_async_context(Wire(postgres.port)) for _ in range(nodes)]
            run.nodes = [await site.node(STORE_URL=url.replace(str(postgres.port), str(wire.port))) for wire in wires]
            faults = ["SIGSTOP", "SIGSTOP", "database crash", "cut off"] * max(kills // 5, 1)
        else:
            run.nodes, faults = [await site.node()], ["full disk"] * max(kills // 30, 1)
        http = await stack.enter_async_context(client(3))
        with contextlib.suppress(TimeoutError):  # what is missing then is a breach
            async with asyncio.timeout(120 + turns / 5 + kills * 10):
                senders = (run.send(http, session) for session in range(SESSIONS))
                await asyncio.gather(run.disturb(faults + ["SIGKILL"] * kills, postgres, wires), *senders)
                while len(run.delivered) < turns:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
        print(
            f"{nodes} node(s), {turns} turns, seed {seed}, {time.monotonic() - began:.0f} s, faults:", dict(run.faults)
        )
        breaches = await asyncio.to_thread(list, run.breaches(site))
    print("\n".join(breaches[:20]) or "Each turn ended once, in order, and was delivered. No effect came twice.")
    return not breaches


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"nodes": 1, "turns": 5000, "kills": 100, "seed": random.randrange(10**6)}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sys.exit(not asyncio.run(main(**vars(parser.parse_args()))))
