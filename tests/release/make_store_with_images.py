"""How `images-in-format-4.db.gz` was made. This runs only in a checkout of the release, commit 06cf2e9:

    PYTHONPATH=src:. python PATH/TO/THIS/FILE PATH/TO/images-in-format-4.db.gz

Every kind of entry that could hold an image holds one. Each image is a PNG's signature and then a word.
"""

import asyncio
import base64
import gzip
import sys
import tempfile
from pathlib import Path

import apsw
from tests.channels.fakes.telegram import FakeTelegram

from tests.release.make_store import KEY, SECRET
from tests.support.command import Command
from tests.support.gateway import Site
from tests.support.provider import Provider, call, error, say

SIGNATURE = b"\x89PNG\r\n\x1a\n"


def url(word):
    return f"data:image/png;base64,{base64.b64encode(SIGNATURE + word).decode()}"


def user(text, *urls):
    images = [{"type": "image_url", "image_url": {"url": one}} for one in urls]
    return {"role": "user", "content": [{"type": "text", "text": text}, *images]}


async def fill(site, provider, telegram):
    async def send(session, *messages):
        body = {"model": "m", "messages": messages}
        await client.post("/v1/chat/completions", body, session and {"X-Session-Id": session})

    site.write("secret.key", KEY)
    site.configure(provider.config(), telegram.config(), '[agent]\nworkspace = "/"')
    client = await site.serve()
    provider.script(say("Seen."))
    await send("plain", user(f"Look, é. {SECRET}", "https://example.test/a.png", url(b"plain"), url(b"plain")))
    await send("odd", user("Look.", "data:image/png;base64,!!!!", f"data:image/png;base64,{SECRET}", url(b"plain")))
    await send(None, user("Before.", url(b"earlier")), {"role": "assistant", "content": "Yes."}, user("And now?"))

    await send("compacted", user("word " * 30_000))
    provider.script(error(400, "Too long.", code="context_length_exceeded"), say("A summary."), say("Seen."))
    await send("compacted", user("Look.", url(b"compacted")))

    provider.script(call("clarify", question="Show me?"), say("I see it."))
    await telegram.say("Help.")
    await telegram.shows("Show me?")
    await telegram.say("", file=("a.png", SIGNATURE + b"steered"))
    await telegram.shows("I see it.")
    await client.close()


async def main(target):
    with tempfile.TemporaryDirectory() as folder, Command(Path(folder)) as command, Provider() as provider:
        async with FakeTelegram() as telegram:
            await fill(Site(command, ""), provider, telegram)
        apsw.Connection(str(command.home / "state.db")).execute("VACUUM INTO ?", (f"{folder}/copy",))
        with target.open("xb") as file:
            file.write(gzip.compress(Path(folder, "copy").read_bytes()))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
