"""A git server, a Python package index and an npm registry, on loopback addresses.

async with python_index("127.0.0.2", "vat", "RATE = 25") as index:
    ...  # pip install --index-url {index.url}/simple vat
    assert index.requests
"""

import asyncio
import base64
import contextlib
import dataclasses
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from aiohttp import web


@dataclasses.dataclass(eq=False)
class Server:
    host: str = ""  # with its port
    requests: list = dataclasses.field(default_factory=list)  # their paths

    @property
    def url(self):
        return f"http://{self.host}"


@contextlib.asynccontextmanager
async def _serving(address, respond):
    server = Server()

    async def handle(request):
        server.requests.append(request.path)
        response = await respond(request)
        return web.json_response({"error": "Not found."}, status=404) if response is None else response

    runner = web.ServerRunner(web.Server(handle), shutdown_timeout=0.01)
    await runner.setup()
    try:
        await web.TCPSite(runner, address, 0).start()
        server.host = f"{address}:{runner.addresses[0][1]}"
        yield server
    finally:
        await runner.cleanup()


def git_server(address, repository, latency=0):
    """It serves `repository` under any name, by git's smart protocol. Each reply takes `latency` seconds."""

    async def upload_pack(*options, data=b""):
        argv = ["git", "upload-pack", "--stateless-rpc", *options, repository]
        return await asyncio.to_thread(subprocess.check_output, argv, input=data)

    async def respond(request):
        await asyncio.sleep(latency)
        if request.path.endswith("/info/refs"):
            body = b"001e# service=git-upload-pack\n0000" + await upload_pack("--advertise-refs")
            return web.Response(body=body, content_type="application/x-git-upload-pack-advertisement")
        body = await upload_pack(data=await request.read())
        return web.Response(body=body, content_type="application/x-git-upload-pack-result")

    return _serving(address, respond)


def python_index(address, name, source):
    """It has one package, of one module."""
    filename, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": source,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)

    async def respond(request):
        if request.path == f"/simple/{name}/":
            return web.Response(text=f'<!DOCTYPE html><a href="/{filename}">{filename}</a>', content_type="text/html")
        return web.Response(body=wheel.getvalue()) if request.path == f"/{filename}" else None

    return _serving(address, respond)


def npm_registry(address, name, source):
    """It has one package, of one module."""
    manifest, path = {"name": name, "version": "1.0.0"}, f"/{name}/-/{name}-1.0.0.tgz"
    with tarfile.open(fileobj=(tarball := io.BytesIO()), mode="w:gz") as archive:
        for filename, data in {"package.json": json.dumps(manifest).encode(), "index.js": source.encode()}.items():
            (entry := tarfile.TarInfo(f"package/{filename}")).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball.getvalue()).digest()).decode()

    async def respond(request):
        if request.path == f"/{name}":
            version = manifest | {"dist": {"tarball": f"http://{request.host}{path}", "integrity": integrity}}
            return web.json_response({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
        if request.path.endswith("/advisories/bulk"):
            return web.json_response({})
        return web.Response(body=tarball.getvalue()) if request.path == path else None

    return _serving(address, respond)
