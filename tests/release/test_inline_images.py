"""The images that the release kept in its journals move into blobs, and go on reaching the model."""

import asyncio
import base64
import contextlib
import sys
from pathlib import Path

import pytest

from tests.release.make_store import SECRET
from tests.release.test_stores import unpack
from tests.support.blobs import images_in
from tests.support.cues import said
from tests.support.damage import garbled, tamper
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.blobs.inline_images import move_all
from turnkeeper.testing import ScriptedModel

STORE = Path(__file__).with_name("images-in-format-4.db.gz")
NOT_BASE64 = ["data:image/png;base64,!!!!", f"data:image/png;base64,{SECRET}"]
DIES_WITH_A_BLOB = """
import os
from turnkeeper.interfaces.cli import execute
from turnkeeper.store.blobs import inline_images

inline_images._replace = lambda *_: os._exit(9)
execute(["serve"])
"""


def url(word):
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + word).decode()


SHOWN = {
    "plain": ["https://example.test/a.png", url(b"plain"), url(b"plain")],
    "odd": [*NOT_BASE64, url(b"plain")],
    "compacted": [url(b"compacted")],
    "telegram:42": [url(b"steered")],
    "And now?": [url(b"earlier")],  # The session of this message has a random name.
}


@pytest.fixture(autouse=True)
async def released(site, store_table):
    await unpack(site, STORE, store_table, journal_mode="wal")


async def has_moved(site):
    return not await tamper(site, "SELECT 1 FROM inline_images")


async def inline(site):
    """The sessions whose journals hold a data URL."""
    query = "SELECT DISTINCT session FROM entries JOIN turns ON n = turn WHERE body LIKE '%data:image%'"
    return [session for (session,) in await tamper(site, query)]


async def shown(client, model):
    """The images in the next request of each session."""
    found = {}
    for turn in await client.listed("/v1/turns"):
        if (name := turn["session"] if turn["session"] in SHOWN else turn["input"]) not in found:
            assert (await client.run("Again.", session=turn["session"]))["reason"] == "answered"
            found[name] = images_in(model.requests[-1])
    return found


@contextlib.asynccontextmanager
async def open_blobs(site):
    async with open_store(home := load_home(site.home)) as store:
        yield Blobs(home, store)


def before_the_first_blob(blobs, interfere):
    place = blobs.place(blobs.place_for_new)

    async def write(*arguments):
        del place.write
        await interfere()
        await place.write(*arguments)

    place.write = write


async def test_a_gateway_moves_them_and_the_model_is_shown_the_same_images(site):
    client = await site.serve(model := ScriptedModel("Seen."))
    await until(lambda: has_moved(site))
    assert await inline(site) == ["odd"]
    assert await shown(client, model) == SHOWN
    assert await tamper(site, "SELECT count(*) FROM blobs") == [(4,)]
    for turn in await client.listed("/v1/turns"):
        await client.request("DELETE", f"/v1/sessions/{turn['session']}")
    assert await tamper(site, "SELECT name FROM blobs") == [] and not any(site.home.glob("blobs/*"))


async def test_commands_move_them_without_the_key_and_lose_no_sealed_secret(site):
    key = (site.home / "secret.key").read_text()
    (site.home / "secret.key").unlink()

    async def has_moved_after_a_command():
        assert (await site.json("doctor"))["problems"] == []
        return await has_moved(site)

    await until(has_moved_after_a_command)
    site.write("secret.key", key)
    client = await site.serve(model := ScriptedModel("Seen."))
    assert await shown(client, model) == SHOWN
    assert any(said(request)[0].endswith(f"Look, é. {SECRET}") for request in model.requests)


@sqlite_only
async def test_a_disk_that_takes_no_blob_only_postpones_the_move(site, caplog):
    site.write("blobs", "A file is in the folder's way.")
    client = await site.serve(model := ScriptedModel("Seen."))
    await until(lambda: "out of the journal later" in caplog.text)
    assert await shown(client, model) == SHOWN and len(await inline(site)) == 5
    await client.close()
    (site.home / "blobs").unlink()
    await site.serve(model)
    await until(lambda: has_moved(site))
    assert await inline(site) == ["odd"]


async def test_two_processes_move_them_at_once(site):
    async with open_blobs(site) as one, open_blobs(site) as other:
        await asyncio.gather(move_all(one), move_all(other))
    assert await inline(site) == ["odd"]
    assert not await tamper(
        site, "SELECT 1 FROM blobs WHERE name NOT IN (SELECT blob FROM blob_references WHERE turn > 0)"
    )
    assert await shown(await site.serve(model := ScriptedModel("Seen.")), model) == SHOWN


@sqlite_only
async def test_a_crash_between_a_blob_and_its_entry_leaves_nothing_behind(site, provider):
    site.configure(provider.config())
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", DIES_WITH_A_BLOB, env=site.command.environment)
    assert await process.wait() == 9 and len(list(site.home.glob("blobs/*"))) == 1 and len(await inline(site)) == 5
    async with open_blobs(site) as blobs:
        await move_all(blobs)
        await blobs.sweep()
    assert await inline(site) == ["odd"] and len(list(site.home.glob("blobs/*"))) == 4
    assert await tamper(site, "SELECT 1 FROM blob_references WHERE hold IS NOT NULL") == []


async def test_an_entry_that_is_erased_meanwhile_stays_erased(site):
    async def erase():
        await tamper(site, "UPDATE entries SET body = replace(body, 'Look, é.', 'Erased.') WHERE turn = 1")

    async with open_blobs(site) as blobs:
        before_the_first_blob(blobs, erase)
        await move_all(blobs)
    assert await inline(site) == ["odd"] and not await tamper(site, "SELECT 1 FROM entries WHERE body LIKE '%é%'")


async def test_a_turn_that_is_deleted_meanwhile_leaves_no_blob(site):
    async def delete():
        for session in ("plain", "odd"):
            assert (await site.cli("sessions", "delete", session)).returncode == 0

    async with open_blobs(site) as blobs:
        before_the_first_blob(blobs, delete)
        await move_all(blobs)
    assert await inline(site) == [] and await tamper(site, "SELECT count(*) FROM blobs") == [(3,)]


async def test_a_damaged_entry_holds_up_no_other(site):
    async with open_blobs(site) as blobs, garbled(site, 1, 0):
        await move_all(blobs)
    assert sorted(await inline(site)) == ["odd", "plain"] and await has_moved(site)
