"""How fast the `terminal` tool takes in output, and how long that keeps the event loop from other work."""

import asyncio
import json
import resource
import tempfile
import time
from pathlib import Path

from turnkeeper.config.settings import ToolSettings
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.builtin import Builtins
from turnkeeper.tools.protocol import Context

LINE = "src/shop/orders.py:120: the quick brown fox jumps over the lazy dog"
CASES = {  # what is printed over and over, the megabytes in all, and whether on a terminal
    "plain lines": (f"{LINE}\n", 1000, False),
    "one endless line": (LINE, 1000, False),
    "Chinese lines": ("敏捷的棕色狐狸跳过了那只懒狗" * 2 + "\n", 200, False),
    "coloured lines": (f"\x1b[32mok\x1b[m\x1b[K {LINE}\n", 200, False),
    "a progress bar": (f"\r\x1b[K{LINE}", 20, False),
    "five lines redrawn": (f"\x1b[2K{LINE}\n" * 5 + "\x1b[5A", 20, False),
    "plain lines, with pty": (f"{LINE}\n", 50, True),
}


async def longest_pause(work: "asyncio.Future[object]") -> float:
    longest = 0.0
    while not work.done():
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - began)
    return longest


async def main(root: Path) -> None:
    environment = {"PATH": "/usr/bin:/bin"}
    sandbox = Sandbox(ToolSettings(sandbox="off"), root / "home", environment, environment)
    builtins = Builtins(sandbox, Scanner([f"an-invented-secret-{number}" for number in range(5)]))
    print(f"{'':<24}{'MB':>8}{'MB/s':>8}{'longest pause, ms':>20}{'peak memory, MB':>18}")
    for name, (text, megabytes, pty) in CASES.items():
        (root / "block").write_bytes(text.encode() * (1_000_000 // len(text.encode())))
        arguments = {"command": f"cat {'block ' * megabytes}", "pty": pty}
        prepared = builtins.tools["terminal"].prepare(arguments, Context(root, "s", "turn", "call"))
        began = time.perf_counter()
        pause = await longest_pause(work := asyncio.ensure_future(prepared.run()))
        speed = megabytes / (time.perf_counter() - began)
        assert json.loads(work.result().text)["exit_code"] == 0
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name:<24}{megabytes:>8}{speed:>8.0f}{pause * 1000:>20.0f}{peak:>18.0f}", flush=True)
    await builtins.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="turnkeeper-bench-") as folder:
        asyncio.run(main(Path(folder).resolve()))
