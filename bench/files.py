"""Passes a large file and many photos through a gateway, and watches its memory and its event loop.

Run it as `python -m bench.files [--store URL]`. A stall is the longest wait of a process that polls /health.
"""

import argparse
import asyncio
import base64
import contextlib
import hashlib
import io
import json
import os
import re
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
from aiohttp import web
from PIL import Image

from bench import rig

_POLLER = """
import http.client, select, sys, time
connection, worst = http.client.HTTPConnection(sys.argv[1]), 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0.005)[0]:
    began = time.perf_counter()
    connection.request("GET", "/health")
    connection.getresponse().read()
    worst = max(worst, time.perf_counter() - began)
print(worst)
"""


def megabytes(pid: int, name: str) -> float:
    return int(re.findall(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


@contextlib.asynccontextmanager
async def watched(what: str, node: rig.Node) -> AsyncIterator[None]:
    pid, pipe = node.process.pid, asyncio.subprocess.PIPE
    address = node.url.removeprefix("http://")
    poller = await asyncio.create_subprocess_exec(sys.executable, "-c", _POLLER, address, stdin=pipe, stdout=pipe)
    assert poller.stdout
    await poller.stdout.readline()
    await asyncio.to_thread(Path(f"/proc/{pid}/clear_refs").write_text, "5")  # resets the peak
    before, began = megabytes(pid, "VmRSS"), time.perf_counter()
    yield
    seconds, (stall, _) = time.perf_counter() - began, await poller.communicate(b"\n")
    peak, kept = (megabytes(pid, name) - before for name in ("VmHWM", "VmRSS"))
    print(f"{what}: {seconds:.1f} s, peak {peak:+.0f} MB, kept {kept:+.0f} MB, stall {float(stall) * 1000:.0f} ms")


async def model(request: web.BaseRequest) -> web.Response:
    """Sends back a file that it is told of, and otherwise only answers."""
    last = json.loads(await request.content.read())["messages"][-1]
    found = last["role"] == "user" and re.search(r"saved as (\S+\.bin)", str(last["content"])[:1000])
    return rig.completion(tool="send_file", path=found[1]) if found else rig.completion("Done.")


async def upload(http: aiohttp.ClientSession, node: rig.Node, name: str, data: bytes) -> str:
    (form := aiohttp.FormData()).add_field("file", io.BytesIO(data), filename=name)
    async with http.post(f"{node.url}/v1/files", data=form) as response:
        return str((await response.json())["id"])


async def there_and_back(http: aiohttp.ClientSession, node: rig.Node, data: bytes) -> None:
    message = {"input": "Send it back.", "files": [await upload(http, node, "large.bin", data)]}
    turn = await rig.ask(http, f"{node.url}/v1/turns?wait=100", message)
    async with http.get(f"{node.url}/v1/files/{turn['answer']['files'][0]['id']}/content") as response:
        assert hashlib.sha256(await response.read()).digest() == hashlib.sha256(data).digest()


def photo() -> bytes:
    """12 megapixels, and about 3 MB as a phone's photos are."""
    grain = Image.frombytes("RGB", (1000, 750), os.urandom(2_250_000)).resize((4000, 3000))
    grain.save(data := io.BytesIO(), "JPEG", quality=55)
    return data.getvalue()


async def main(store: str) -> None:
    photos, large = [photo() for _ in range(20)], os.urandom(100_000_000)
    async with rig.serving(model) as url, rig.client() as http:
        with rig.new_site(url, f'[store]\nurl = "{store}"') as site:
            node = await site.node()
            await there_and_back(http, node, b"to warm up")
            async with watched("100 MB in, to the workspace, sent, and out", node):
                await there_and_back(http, node, large)
            for sessions, what in ((["one"] * 20, "in one session"), (list(map(str, range(20))), "in 20 sessions")):
                async with watched(f"20 photos of {len(photos[0]) / 1e6:.1f} MB {what}", node):
                    for session, data in zip(sessions, photos, strict=True):
                        files = [await upload(http, node, "photo.jpg", data + session.encode())]
                        message = {"input": "Look.", "session": session, "files": files}
                        assert (await rig.ask(http, f"{node.url}/v1/turns?wait=100", message))["reason"] == "answered"
            urls = [f"data:image/jpeg;base64,{base64.b64encode(data).decode()}" for data in photos]
            fitting = urls[: 32_000_000 // (max(map(len, urls)) + 100)]
            content = [{"type": "image_url", "image_url": {"url": one}} for one in fitting]
            body = json.dumps({"messages": [{"role": "user", "content": content}]}).encode()
            async with watched(f"a chat completion of {len(body) / 1e6:.0f} MB", node):
                await (await http.post(f"{node.url}/v1/chat/completions", data=io.BytesIO(body))).read()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default="", help="the URL of an empty PostgreSQL database")
    asyncio.run(main(parser.parse_args().store))
