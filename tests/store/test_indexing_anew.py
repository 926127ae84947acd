"""Turns from before an upgrade are indexed anew."""

import asyncio
import tarfile

import pytest

from tests.release.test_stores import STORES, unpack
from tests.support.damage import garbled, tamper, zero_the_root_of
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.app.wiring import feature_rows, load_home
from turnkeeper.commandline.opening import open_records, open_store
from turnkeeper.store import filters
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.search import backlog
from turnkeeper.store.sqlite import stale
from turnkeeper.testing import ScriptedModel, call

RELEASED = next(path for path in STORES if path.name == "format-4.db.gz")


@pytest.fixture
async def old(site, monkeypatch):
    """Seven turns, newest first, as the upgrade leaves them. The newest searched, and the next has ended since."""
    monkeypatch.setattr(backlog, "_AT_ONCE", 2)
    client = await site.serve(ScriptedModel(*["Noted."] * 6, call("session_search", query="x"), "Noted."))
    turns = [(await client.run(f"Plovers{n} nested.", session=f"s{n}"))["id"] for n in range(7)]
    await client.close()
    await tamper(site, "DELETE FROM texts WHERE rowid <> 6")
    await tamper(site, "INSERT INTO unindexed (up_to) VALUES (7)")
    return turns[::-1]


async def search(site, query):
    async with open_records(load_home(site.home), user="owner") as records:
        found = await records.search(query, TurnFilter(), 10)
    return [turn.id for turn in found.turns], found.is_incomplete


async def is_done(site):
    return not await tamper(site, "SELECT 1 FROM unindexed")


async def test_each_search_indexes_some_and_says_what_is_left_while_lists_stay_whole(site, old, monkeypatch):
    monkeypatch.setattr(backlog, "_BEFORE_A_SEARCH", 4)
    monkeypatch.setattr(filters, "_WALKED", 1)
    assert await search(site, "nesting") == ([*old[1:4], old[0]], True)
    async with open_records(load_home(site.home), user="owner") as records:
        assert [turn.id for turn in await records.turns(TurnFilter(status="completed"), 10)] == old
    assert await search(site, "nesting") == ([*old[1:], old[0]], False)


async def test_a_gateway_indexes_them_all_beside_another_process_a_deletion_and_a_damaged_journal(site, old):
    async with garbled(site, 3, 0), open_store(load_home(site.home)) as store:
        client = await site.serve(ScriptedModel("Fine."))
        await asyncio.gather(backlog.work_off(store), client.request("DELETE", "/v1/sessions/s5"))
        assert await is_done(site)
    assert await search(site, "nesting") == ([old[2], old[3], old[5], old[6], old[0]], False)
    assert (await search(site, "noted"))[0].count(old[4]) == 1


@sqlite_only
@pytest.mark.parametrize("searches_first", [False, True])
async def test_a_deleted_word_leaves_the_file_and_the_earlier_index(site, monkeypatch, searches_first):
    monkeypatch.setattr(stale, "TABLES", dict.fromkeys(stale.TABLES, 1))
    await unpack(site, RELEASED, "", journal_mode="wal")
    if searches_first:
        assert len((await search(site, "remembering"))[0]) == 1
    assert site.files_holding("emember")
    async with open_records(load_home(site.home)) as records:
        await records.delete_session("ended", feature_rows())
    assert not site.files_holding("emember") and not site.files_holding("rememb")


@sqlite_only
@pytest.mark.parametrize("table", ["texts_data", "texts_content"])
async def test_a_damaged_earlier_index_is_replaced(site, table):
    await unpack(site, RELEASED, "", journal_mode="wal")
    zero_the_root_of(site.home, table)
    assert len((await search(site, "remembering"))[0]) == 1


@sqlite_only
async def test_a_damaged_index_does_not_hold_the_work_up(site, old):
    zero_the_root_of(site.home, "texts_data")
    client = await site.serve(ScriptedModel("Fine."))
    await until(lambda: is_done(site))
    assert (await client.run())["reason"] == "answered"
    await client.close()
    site._clients.clear()  # Its store will not pass the audit.


async def test_a_backup_holds_no_stem_of_a_secret_that_was_configured_later(site, tmp_path):
    client = await site.serve(ScriptedModel("Noted."))
    turn = await client.run("The plover says Xylophones-Quartz9 daily.")
    await client.close()
    site.write(".env", "SHED_PASSWORD=Xylophones-Quartz9")
    assert (await site.cli("backup", tmp_path / "b.tgz")).returncode == 0
    with tarfile.open(tmp_path / "b.tgz") as archive:
        archive.extract("state.db", restored := tmp_path / "restored", filter="data")
    assert b"ylophon" not in (restored / "state.db").read_bytes()
    async with open_records(load_home(restored)) as records:
        assert [one.id for one in (await records.search("plovers", TurnFilter(), 5)).turns] == [turn["id"]]
