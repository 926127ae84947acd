"""`python -m tests.release.make_store` keeps a store as this release writes it. Add one for each format; change none.

It has an ended turn with a sealed secret and a dead delivery, a turn that was killed in mid-call with one queued behind
it, a turn that waits for approval, a job and a blocked task. Its workspace is /, which every machine has.
Since format 9 it has an upload, and a turn with an attached image and a sent file. Their blobs are kept beside it.
"""

import asyncio
import gzip
import tarfile
import tempfile
from pathlib import Path

import apsw

from tests.support.blobs import png, upload
from tests.support.command import Command
from tests.support.gateway import Receiver, Site, until
from tests.support.provider import Provider, call, error, never, say

KEY = "0123456789abcdef" * 4  # its secret.key
SECRET = "ghp_" + "aB3dE5gH7jK9" * 3
FOR_EVER = "[tools]\napproval_seconds = 1e10\n[recovery]\nexpire_seconds = 1e10"
UPLOADED, SENT = b"An upload.", b"A sent file."


async def add_files(site, provider):
    """An attachment is saved in the workspace, so this turn has one that is thrown away."""
    site.configure(provider.config())
    (site.workspace / "sent.txt").write_bytes(SENT)
    client = await site.spawn()
    await upload(client, UPLOADED, "upload.txt")
    image = await upload(client, png(), "image.png")
    provider.script(call("send_file", path="sent.txt"), say("Sent."))
    await client.run("Look.", session="files", files=[image])
    await client.request("DELETE", f"/v1/files/{image}")
    await client.close()


async def fill(site, provider, receiver):
    site.write("secret.key", KEY)
    await add_files(site, provider)
    site.configure(provider.config(), receiver.config(), FOR_EVER, '[agent]\nworkspace = "/"')
    site.configure('[tools]\napprovals = "always"')
    receiver.status, client = 410, await site.spawn()
    provider.script(say(f"Noted {SECRET}"))
    await client.delivered(
        await client.submit("Remember é.", session="ended", key="k", deliver=["webhook:out"]), "dead"
    )
    provider.script(call("terminal", command="echo approved"))
    await client.wait(await client.submit("Ask first.", session="waiting"))
    provider.script(error(401))
    await client.post("/v1/tasks", {"title": "Stuck", "workspace": "/"})
    await until(lambda: client.listed("/v1/tasks?state=blocked"))
    await client.post(
        "/v1/jobs", {"name": "Report", "prompt": "Report.", "schedule": "@yearly", "timezone": "UTC", "paused": True}
    )
    provider.script(call("read_file", path="absent"), never())
    asked = len(provider.requests)
    await client.submit("Work.", session="open"), await client.submit("Then this.", session="open")
    await asyncio.to_thread(provider.wait_for, asked + 2)
    await client.kill()


async def main():
    with tempfile.TemporaryDirectory() as folder, Command(Path(folder)) as command, Provider() as provider:
        async with Receiver() as receiver:
            await fill(Site(command, ""), provider, receiver)
        connection = apsw.Connection(str(command.home / "state.db"))
        connection.execute("VACUUM INTO ?", (f"{folder}/copy",))
        kept = Path(__file__).with_name(f"format-{connection.pragma('user_version')}")
        with kept.with_suffix(".db.gz").open("xb") as file:
            file.write(gzip.compress(Path(folder, "copy").read_bytes()))
        with tarfile.open(kept.with_suffix(".blobs.tar.gz"), "x:gz") as archive:
            archive.add(command.home / "blobs", "blobs")


if __name__ == "__main__":
    asyncio.run(main())
