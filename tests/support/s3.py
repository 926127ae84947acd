"""A real S3 server on loopback, which checks signatures: SeaweedFS, from `weed` on PATH or in `.cache/seaweedfs`."""

import asyncio
import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import boto3
import botocore.config
import botocore.exceptions
import pytest

from tests.support.command import eventually
from tests.support.project import ROOT
from tests.support.wire import Wire

KEY_ID, SECRET = "TESTKEYIDOFTHEBUCKET", "secret-of-the-bucket-0123456789"
VARIABLES = f"AWS_ACCESS_KEY_ID={KEY_ID}\nAWS_SECRET_ACCESS_KEY={SECRET}\n"
_PARTS = ("s3", "master", "volume", "filer")
_PORTS = [f"{part}.port{kind}" for part in _PARTS for kind in ("", ".grpc")]
_numbers = itertools.count()


class SeenBucket:
    """`client` is another vendor's, so that a test sees the bucket without the product's own."""

    def __init__(self, server, name):
        self.name, self.client, self.endpoint, self.port = name, server.client, server.url, server.port

    def objects(self):
        return sorted(one["Key"] for one in self.client.list_objects_v2(Bucket=self.name).get("Contents", []))

    def unfinished_uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.name).get("Uploads", [])


class Relay(Wire):
    """In front of the server. It speaks TLS if it has a context, and while it is down it hangs up on everybody."""

    def __init__(self, port, context=None):
        super().__init__(port)
        self._context, self._is_down = context, False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", ssl=self._context)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def go_down(self):
        self._is_down = True
        for relay in self._relays:
            relay.cancel()

    def come_back(self):
        self._is_down = False

    async def _accept(self, reader, writer):
        if self._is_down:
            writer.close()
        else:
            await self._remote_result(reader, writer)


class S3:
    def __enter__(self):
        program = shutil.which("weed") or shutil.which(ROOT / ".cache/seaweedfs/bin/weed")
        assert program, "Put SeaweedFS's `weed` on PATH."
        with contextlib.ExitStack() as undo:
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="turnkeeper-s3-")))
            self._start(program, folder)
            undo.callback(self._remove_sockets)
            undo.callback(self._process.wait)
            undo.callback(self._process.kill)
            session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
            config = botocore.config.Config(proxies={}, retries={"max_attempts": 0}, read_timeout=20)
            self.client = session.client("s3", endpoint_url=self.url, config=config)
            eventually(lambda: self._takes_objects(folder))
            eventually(lambda: self._takes_objects(folder))  # For its first 15 s, it makes room in only one bucket.
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"bucket-{next(_numbers)}"))
        return SeenBucket(self, name)

    def _start(self, program, folder):
        with contextlib.ExitStack() as held:  # They are held together, so that no two are the same.
            ports = {
                name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in _PORTS
            }
        self._ports = ports
        self.port, self.url = ports["s3.port"], f"http://127.0.0.1:{ports['s3.port']}"
        identity = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
        }
        options |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "s3.iam": "false", "dir": folder}
        options |= {"s3.localSocket": folder / "s3.sock", "filer.localSocket": folder / "filer.sock"}
        options |= {"volume.max": 1000, "volume.minFreeSpace": 0, "master.volumeSizeLimitMB": 500}
        line = [program, f"-logdir={folder}", "server", *(f"-{name}={value}" for name, value in options.items())]
        environment = {"HOME": str(folder), "TMPDIR": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(line, cwd=folder, env=environment, stdout=log, stderr=log)

    def _remove_sockets(self):
        """No option moves these."""
        for part in _PARTS:
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def _takes_objects(self, folder):
        assert self._process.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(OSError, botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            socket.create_connection(("127.0.0.1", self.port)).close()
            return self.client.put_object(Bucket=self.new_bucket().name, Key="probe", Body=bytes(10_000))


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server
