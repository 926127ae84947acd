"""What was stored by a release opens, whole, in every later one."""

import contextlib
import gzip
import tarfile
from pathlib import Path

import apsw
import pytest

from tests.release.make_store import FOR_EVER, KEY, SECRET, SENT, UPLOADED
from tests.support.blobs import download, images_in
from tests.support.cues import said
from turnkeeper.testing import ScriptedModel, VirtualClock, call

STORES = sorted(Path(__file__).parent.glob("format-*.db.gz"))


def blobs_of(store):
    return store.with_name(store.name.replace(".db.gz", ".blobs.tar.gz"))


def test_todays_format_has_its_store():
    migrations = Path(__file__).parents[2] / "src/turnkeeper/store/migrations"
    sqlite, postgres = (sorted(path.name for path in (migrations / kind).iterdir()) for kind in ("sqlite", "postgres"))
    assert sqlite == postgres and f"format-{len(sqlite)}.db.gz" in [path.name for path in STORES]


async def unpack(site, store, store_table, *, journal_mode):
    """A store in use is in WAL mode, and a backup is not."""
    (site.home / "state.db").write_bytes(gzip.decompress(store.read_bytes()))
    with contextlib.closing(apsw.Connection(str(site.home / "state.db"))) as connection:
        connection.pragma("journal_mode", journal_mode)
    if (blobs := blobs_of(store)).exists():
        with tarfile.open(blobs) as archive:
            archive.extractall(site.home, filter="data")
    site.write("secret.key", KEY)
    site.configure(FOR_EVER)
    if store_table:
        assert (await site.cli("store", "copy")).returncode == 0


async def test_a_backup_by_a_release_that_marked_none_is_known_for_one(site, store_table):
    await unpack(site, Path(__file__).with_name("format-4.db.gz"), store_table, journal_mode="delete")
    client = await site.serve(ScriptedModel(call("terminal", command="echo paid")))
    for session in ("open", "waiting"):
        turn = await client.wait((await client.listed(f"/v1/turns?session={session}"))[-1])
        assert "restored from a backup" in turn["pending"]["prompt"]


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.name)
async def test_its_open_turns_go_on_and_the_rest_is_all_there(site, receiver, store, store_table):
    await unpack(site, store, store_table, journal_mode="wal")
    client = await site.serve(model := ScriptedModel(lambda request: f"After {len(request.messages)} messages."))
    queued, killed = await client.listed("/v1/turns?session=open")
    assert [(await client.ended(one))["answer"]["text"] for one in (killed, queued)] == [
        "After 3 messages.",
        "After 5 messages.",
    ]

    (waiting,) = await client.listed("/v1/turns?status=waiting")
    await client.post(f"/v1/turns/{waiting['id']}/decision", {"pending": waiting["pending"]["id"], "approve": True})
    assert (await client.ended(waiting))["reason"] == "answered" and "approved" in said(model.requests[-1])[-1]

    ended = await client.submit("Remember é.", session="ended", key="k", deliver=["webhook:out"])
    assert ended["answer"]["text"] == f"Noted {SECRET}" and len(await client.listed("/v1/turns?search=remember")) == 1
    await client.post(f"/v1/deliveries/{ended['deliveries'][0]['id']}/retry")
    await client.delivered(ended)
    (job,), (task,) = await client.listed("/v1/jobs"), await client.listed("/v1/tasks")
    assert (job["name"], job["paused"], task["state"], len(task["runs"])) == ("Report", True, "blocked", 2)


@pytest.mark.parametrize("store", [one for one in STORES if blobs_of(one).exists()], ids=lambda path: path.name)
async def test_its_files_are_all_there(site, receiver, store, store_table):
    await unpack(site, store, store_table, journal_mode="wal")
    client = await site.serve(model := ScriptedModel("Done."))
    (uploaded,), (turn,) = await client.listed("/v1/files"), await client.listed("/v1/turns?session=files")
    assert await download(client, uploaded["id"]) == UPLOADED
    assert await download(client, turn["answer"]["files"][0]["id"]) == SENT
    await client.run("And now?", session="files")
    assert [len(images_in(one)) for one in model.requests if said(one)[-1].endswith("And now?")] == [1]
    assert (await site.json("doctor"))["problems"] == []


@pytest.mark.parametrize("name", ["format-4.db.gz", "format-8.db.gz"])
async def test_what_it_has_spent_is_the_owners_and_counts_for_the_home(site, name, store_table):
    await unpack(site, Path(__file__).with_name(name), store_table, journal_mode="wal")
    with contextlib.closing(apsw.Connection(":memory:")) as kept:
        kept.deserialize("main", gzip.decompress(Path(__file__).with_name(name).read_bytes()))
        first, spent = kept.execute("SELECT min(started_at), sum(spent) FROM turns").get
    site.configure(f"[agent]\nmonthly_cost_usd = {spent}")
    client = await site.serve(ScriptedModel("Unwanted."), clock=VirtualClock(first))
    usage = await client.get("/v1/usage")
    assert [(one["name"], one["cost_usd"]) for one in usage["by_user"]] == [("owner", pytest.approx(spent))]
    assert spent > 0 and (await client.run())["reason"] == "cost_limit"
