"""`make bench`: the standard turn on Turnkeeper and its peers. They take turns, so a busy moment slows them alike.

It prints a Markdown table, and draws docs/performance.svg.
"""

import asyncio
import contextlib
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from bench.model import PROMPT
from bench.rig import Site, client, resident_mb
from bench.standard import standard_site, through_gateway

ROOT = Path(__file__).resolve().parent.parent
PEERS = str(ROOT / ".cache/peers/bin/python")
GATEWAY, FLOOR = "Turnkeeper, gateway", "bare aiohttp loop"
CONTESTANTS = {
    FLOOR: (PEERS, "bare"),
    "Turnkeeper, library": (sys.executable, "turnkeeper"),
    "Pydantic AI": (PEERS, "pydantic_ai"),
    "OpenAI Agents SDK": (PEERS, "openai_agents"),
    "LangGraph": (PEERS, "langgraph"),
}
ROUNDS, WIDTH = 5, 32


def launch(site: Site, name: str, url: str) -> "subprocess.Popen[str]":
    python, function = CONTESTANTS[name]
    environment = site.environment | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    line, pipe = [python, "-m", "bench.contestants", function, url], subprocess.PIPE
    return subprocess.Popen(line, cwd=site.workspace, env=environment, stdin=pipe, stdout=pipe, text=True, bufsize=1)


def start_up(site: Site, name: str, url: str) -> float:
    """Of a new process that runs one turn. For the gateway's row, that is `turnkeeper run`."""
    began = time.perf_counter()
    if name == GATEWAY:
        assert site.cli("run", PROMPT).returncode == 0
    else:
        with launch(site, name, url) as process:
            process.communicate()
        assert process.returncode == 0
    return time.perf_counter() - began


async def contest(site: Site, url: str) -> dict[str, dict[str, list[float]]]:
    names = [*CONTESTANTS]
    names.insert(2, GATEWAY)
    figures: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in names}
    for name in names * ROUNDS:
        figures[name]["start"].append(start_up(site, name, url))
    async with contextlib.AsyncExitStack() as stack:
        node, http = await site.node(), await stack.enter_async_context(client())
        workers = {name: stack.enter_context(launch(site, name, url)) for name in CONTESTANTS}

        async def run(name: str, turns: int, width: int, session: str) -> Any:
            if name == GATEWAY:
                return await through_gateway(http, node, turns, width, f"{session}-gateway")
            worker = workers[name]
            assert worker.stdin and worker.stdout
            worker.stdin.write(f"{turns} {width} {session}\n")
            return json.loads(worker.stdout.readline())

        for number, name in enumerate(names * (1 + ROUNDS)):
            is_quick = name == FLOOR or name.startswith("Turnkeeper")
            wide = await run(name, WIDTH * (20 if is_quick else 2), WIDTH, f"wide{number}")
            alone = await run(name, 10, 1, f"alone{number}")
            if number >= len(names):  # the first round warms up
                own = figures[name]
                own["cpu"].append(wide["cpu"])
                own["rate"].append(wide["rate"])
                own["latency"].extend(alone["latencies"])
                own["memory"].append(resident_mb(node.process.pid if name == GATEWAY else workers[name].pid))
        for name in names:
            await run(name, 190, 1, "long")
        for name in names * 10:
            figures[name]["late"].append((await run(name, 1, 1, "long"))["cpu"])
    return figures


def chart(cpu: dict[str, float]) -> str:
    lines = ['<text x="12" y="24" font-weight="600">CPU for one standard turn, in ms (less is better)</text>']
    for place, (name, ms) in enumerate(sorted(cpu.items(), key=lambda pair: pair[1])):
        y, width = 44 + 28 * place, 400 * ms / max(cpu.values())
        colour = "#3b5bdb" if name.startswith("Turnkeeper") else "#9aa3b2"
        lines.append(f'<text x="12" y="{y + 14}">{name}</text>')
        lines.append(f'<rect x="165" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>')
        lines.append(f'<text x="{171 + width:.0f}" y="{y + 14}">{ms:.1f}</text>')
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="620" height="{50 + 28 * len(cpu)}" font-family="sans-serif"'
    return "\n".join([f'{head} font-size="13">', '<rect width="100%" height="100%" fill="#fff"/>', *lines, "</svg>\n"])


def main() -> None:
    with standard_site() as (site, url):
        figures = asyncio.run(contest(site, url))
    medians = {name: {key: statistics.median(values) for key, values in own.items()} for name, own in figures.items()}
    print("| | CPU a turn | over the bare loop | turns a second | latency | start-up | memory | CPU at turn 200 |")
    print("|---" * 8 + "|")
    for name, own in medians.items():
        cpu = f"{own['cpu'] * 1000:.1f} ms | {own['cpu'] / medians[FLOOR]['cpu']:.1f} | {own['rate']:.0f}"
        rest = f"{own['start']:.2f} s | {own['memory']:.0f} MB | {own['late'] * 1000:.1f} ms"
        print(f"| {name} | {cpu} | {own['latency'] * 1000:.1f} ms | {rest} |")
    (ROOT / "docs/performance.svg").write_text(chart({name: own["cpu"] * 1000 for name, own in medians.items()}))


if __name__ == "__main__":
    main()
