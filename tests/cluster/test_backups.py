"""Backups of a cluster, and a database that is restored or damaged behind its back."""

import asyncio
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.damage import tamper
from tests.support.provider import call, say

pytestmark = pytest.mark.real_server


async def test_a_backup_holds_the_database_and_store_copy_restores_it(site, provider, server, tmp_path):
    site.configure('[tools]\napprovals = "always"')
    provider.script(say("Noted ✓"), call("terminal", command="true"))
    client = await site.serve()
    ended = await client.run("Remember the plover.", session="é")
    waiting = await client.wait(await client.submit(session="é"))
    site.write("state.db", "from before the move")
    assert "store copy" in (await site.cli("backup", tmp_path / "b.tgz")).stderr
    await client.close()
    assert await tamper(site, "SELECT 1 FROM backups") == []

    with tarfile.open(tmp_path / "b.tgz") as archive:
        archive.extract("state.db", site.home, filter="data")
    site.configure(f'[store]\nurl = "{server.new_database()}"')
    assert (await site.json("store", "copy"))["backups"] == 1
    assert [turn["id"] for turn in await site.json("turns", "list")] == [waiting["id"], ended["id"]]
    found = await (await site.serve()).listed("/v1/turns?search=plover")
    assert found == [ended | {"snippet": "Remember the plover."}]


async def test_a_backup_is_refused_while_the_database_is_away(site, server):
    site.write("state.db", "from before the move")
    server.crash()
    done = await site.cli("backup")
    assert done.returncode == 2 and "PostgreSQL" in done.stderr and not any(site.workspace.iterdir())


async def marks(site):
    await site.cli("turns", "list")
    return len(await tamper(site, "SELECT 1 FROM backups"))


async def test_a_restored_dump_knows_that_it_is_a_backup_and_the_original_does_not(site, server, url):
    assert await marks(site) == 0
    await tamper(site, "VACUUM (FULL, FREEZE)")
    server.crash()
    server.start()
    assert await marks(site) == 0

    copy = server.new_database()
    dump = await asyncio.to_thread(subprocess.check_output, [server.program("pg_dump"), url])
    await asyncio.to_thread(subprocess.check_output, [server.program("psql"), copy], input=dump)
    site.configure(f'[store]\nurl = "{copy}"')
    assert [await marks(site), await marks(site)] == [1, 1]


@pytest.mark.parametrize("relation", ["deliveries", "turns_by_origin", "words_of_texts"])
async def test_doctor_finds_a_damaged_page(site, provider, receiver, server, relation):
    provider.script(say("Hello."))
    client = await site.serve()
    await client.delivered(await client.run(deliver=["webhook:out"]))
    await client.close()
    site._clients.clear()  # its store will not pass the audit
    assert (await site.json("doctor"))["ok"]
    query = f"SELECT current_setting('data_directory') || '/' || pg_relation_filepath('{relation}')"
    ((file,),) = await tamper(site, query)
    await tamper(site, "CHECKPOINT")
    server.crash()
    await asyncio.to_thread(lambda: Path(file).write_bytes(b"\xab" * Path(file).stat().st_size))
    server.start()
    assert "is damaged: invalid page" in (await site.json("doctor"))["problems"][0]


async def test_a_backup_does_not_migrate_an_earlier_releases_database(site):
    await site.cli("turns", "list")
    await tamper(site, "UPDATE format SET version = version - 1")
    done = await site.cli("backup")
    await tamper(site, "UPDATE format SET version = version + 1")
    assert done.returncode == 2 and "pg_dump" in done.stderr and not any(site.workspace.iterdir())
