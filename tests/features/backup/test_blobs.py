"""Stored files in a backup, in `store copy` and in `doctor`."""

import gzip
import os
import shutil
import tarfile

import pytest

from tests.support.blobs import blob_of, blobs_in, download, images_in, png, upload
from tests.support.damage import tamper
from tests.support.stores import sqlite_only
from turnkeeper.testing import ScriptedModel

LARGE = os.urandom(2_500_000)


async def restore(site, archive, store_url=""):
    """Replaces the store with the archive's, and keeps the settings."""
    shutil.rmtree(site.home / "blobs", ignore_errors=True)
    for path in site.home.glob("state.db*"):
        path.unlink()
    with tarfile.open(archive) as opened:
        opened.extractall(site.home, [one for one in opened if one.name != "config.toml"], filter="data")
    site.configure(f'[store]\nurl = "{store_url}"')


async def spoil(site, name):
    """Changes a blob's bytes, and not its size."""
    if (path := site.home / "blobs" / name).exists():
        path.write_bytes(path.read_bytes()[::-1])
    else:
        ((data,),) = await tamper(site, "SELECT data FROM blob_chunks WHERE blob = $1", name)
        await tamper(site, "UPDATE blob_chunks SET data = $2 WHERE blob = $1", name, data[::-1])


async def lose(site, name):
    if (path := site.home / "blobs" / name).exists():
        path.unlink()
    else:
        await tamper(site, "DELETE FROM blob_chunks WHERE blob = $1", name)


async def about_files(site, *arguments):
    """`doctor`'s problems, and its warnings about files."""
    found = await site.json("doctor", *arguments)
    return found["problems"], [one for one in found["warnings"] if " file" in one and "sandbox" not in one]


async def test_a_backup_holds_exactly_the_files_that_are_kept_and_restores_them(site, tmp_path):
    client = await site.serve(ScriptedModel("Seen."))
    files = {await upload(client, data): data for data in (LARGE, b"")}
    await client.run(session="s", files=[image := await upload(client, png(), "a.png")])
    await client.request("DELETE", f"/v1/files/{image}")
    site.write("blobs/stray", "Not listed.")
    site.write("blobs.txt", "A note.")
    async with client.gateway.engine.blobs.hold("owner") as hold:
        await hold.put(b"Only held.")
        site.configure("[agent]\nmax_steps = -1")
        assert (await site.cli("backup", tmp_path / "b.tgz")).returncode == 0
        site.configure("[agent]\nmax_steps = 9")
    await client.close()
    assert {LARGE, b"", png()} <= set(held := blobs_in(tmp_path / "b.tgz"))
    assert b"Only held." not in held and b"Not listed." not in held

    (site.home / "blobs.txt").unlink()
    await restore(site, tmp_path / "b.tgz")
    assert await tamper(site, "SELECT place, state, count(*) FROM blobs GROUP BY 1, 2") == [
        ("disk", "stored", len(held))
    ]
    assert await about_files(site) == ([], []) and (site.home / "blobs.txt").exists()
    client = await site.serve(model := ScriptedModel("Seen."))
    assert {file: await download(client, file) for file in files} == files
    await client.run(session="s")
    assert len(images_in(model.requests[0])) == 1


@sqlite_only
async def test_a_file_with_a_secret_is_left_out_and_the_restored_home_goes_on(site, tmp_path):
    site.write(".env", "SEARCH_TOKEN=hush-hush-search")
    secret = gzip.compress(b"The token is hush-hush-search." * 9)
    client = await site.serve(ScriptedModel("Seen."))
    file, _ = await upload(client, secret), await upload(client, b"Harmless.")
    await client.run(session="s", files=[file])
    name = await blob_of(site, file)
    await client.close()
    await site.cli("backup", whole := site.home / "whole.tgz", "--with-secrets")
    told = (await site.cli("backup", tmp_path / "b.tgz")).stderr
    assert secret in blobs_in(whole) and blobs_in(tmp_path / "b.tgz") == [b"Harmless."] and "whole.tgz" in told

    await restore(site, tmp_path / "b.tgz")
    assert f"blobs/{name}, of the file {file}, turn " in (site.home / "RESTORE.txt").read_text()
    problems, (warning,) = await about_files(site)
    assert problems == [] and "left out of the backup" in warning and file in warning
    shutil.rmtree(site.workspace / "inbox")
    client = await site.serve(ScriptedModel("Seen."))
    assert (await client.run(session="s"))["reason"] == "answered"
    assert await download(client, await upload(client, secret)) == secret and await client.health_is(200)
    (site.home / "blobs" / name).write_bytes(secret)
    assert await download(client, file) == secret and await about_files(site) == ([], [])


async def test_doctor_names_what_a_lost_file_belongs_to_and_a_backup_goes_without_it(site, tmp_path):
    client = await site.serve(ScriptedModel("Seen."))
    missing, corrupt, _ = [await upload(client, data) for data in (b"Missing.", b"Corrupt.", b"Whole.")]
    turn = await client.run(files=[missing])
    await lose(site, await blob_of(site, missing))
    await spoil(site, await blob_of(site, corrupt))
    first, second = sorted((await about_files(site))[0], key=lambda problem: corrupt in problem)
    assert "is missing" in first and missing in first and turn["id"] in first and "is corrupt" in second
    assert await download(client, await upload(client, b"Missing.")) == b"Missing."

    done = await site.cli("backup", tmp_path / "b.tgz")
    assert done.returncode == 0 and missing in done.stderr and corrupt in done.stderr
    assert blobs_in(tmp_path / "b.tgz") == [b"Missing.", b"Whole."]


async def test_doctor_finds_a_journal_that_names_a_file_which_its_turn_does_not_keep(site):
    client = await site.serve(ScriptedModel("Seen."))
    turn = await client.run(files=[await upload(client, b"Attached.")])
    await client.close()
    site._clients.clear()  # Its store will not pass the audit.
    await tamper(site, "DELETE FROM blob_references WHERE turn IS NOT NULL")
    (problem,), _ = await about_files(site)
    assert turn["id"] in problem and "does not keep" in problem


@sqlite_only
async def test_doctor_warns_of_strays_and_reads_only_so_much_unless_it_is_asked(site, monkeypatch):
    monkeypatch.setattr("turnkeeper.store.blobs.inspection._MOST_READ", len(LARGE) - 1)
    await spoil(site, await blob_of(site, await upload(await site.serve(ScriptedModel("Unused.")), LARGE)))
    site.write("blobs/stray", "Not listed.")
    problems, (strays, unread) = await about_files(site)
    assert problems == [] and "1 stray file (11 bytes)" in strays and "size of 1 stored file (2.5 MB)" in unread
    for arguments in (["--all-files"], []):  # What has been found is not forgotten.
        assert "is corrupt" in (await about_files(site, *arguments))[0][0]
    assert (site.home / "blobs/stray").exists()


@pytest.mark.real_server
@sqlite_only
async def test_store_copy_moves_every_file_into_the_database_or_none(site, postgres, tmp_path):
    client = await site.serve(ScriptedModel("Seen."))
    files = {await upload(client, data): data for data in (LARGE, b"", b"Small.")}
    await client.close()
    name = await blob_of(site, last := list(files)[-1])
    before = {path: path.read_bytes() for path in (site.home / "state.db", *site.home.glob("blobs/*"))}
    await spoil(site, name)
    refused = await site.cli("store", "copy", url := postgres.new_database())
    assert refused.returncode == 2 and last in refused.stderr and "nothing was copied" in refused.stderr
    await spoil(site, name)
    assert (await site.cli("store", "copy", url)).returncode == 0
    assert {path: path.read_bytes() for path in before} == before

    site.configure(f'[store]\nurl = "{url}"')
    await site.cli("backup", tmp_path / "b.tgz")
    await restore(site, tmp_path / "b.tgz", postgres.new_database())
    assert (await site.cli("store", "copy")).returncode == 0
    problems, (warning,) = await about_files(site)
    assert problems == [] and "3 stray files" in warning
    shutil.rmtree(site.home / "blobs")
    client = await site.serve(ScriptedModel("Seen."))
    assert {file: await download(client, file) for file in files} == files

    await tamper(site, "UPDATE blobs SET place = 'disk' WHERE bytes = 0")
    assert "only nodes that share that folder" in (await about_files(site))[1][0]


@pytest.mark.real_server
@sqlite_only
async def test_store_copy_takes_a_backup_that_left_a_file_out(site, postgres, tmp_path):
    site.write(".env", "SEARCH_TOKEN=hush-hush-search")
    client = await site.serve(ScriptedModel("Seen."))
    await upload(client, b"The token is hush-hush-search.")
    await client.close()
    await site.cli("backup", tmp_path / "b.tgz")
    await restore(site, tmp_path / "b.tgz", postgres.new_database())
    assert (await site.cli("store", "copy")).returncode == 0
    problems, (warning,) = await about_files(site)
    assert problems == [] and "left out of the backup" in warning
