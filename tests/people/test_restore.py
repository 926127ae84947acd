"""A backup may hold keys that were revoked, and users who were deleted, after it was taken."""

import tarfile
import time

from tests.people.test_chats import ANN_IS_THE_OWNER, chatting
from tests.people.things import obey
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.testing import ScriptedModel, VirtualClock


async def mark_as_a_backup(site):
    async with open_store(load_home(site.home)) as store:
        await store.write(lambda db: db.run("INSERT INTO backups (taken_at) VALUES (0)"))


@sqlite_only
async def test_a_key_that_was_revoked_after_the_backup_opens_nothing_after_its_restore(site, tmp_path):
    stolen, kept = [await site.json("keys", "create", "--user", "ada") for _ in range(2)]
    assert "users resume" in (await site.cli("backup", str(tmp_path / "b.tar.gz"), "--with-secrets")).stderr
    await site.json("keys", "revoke", stolen["id"])
    with tarfile.open(tmp_path / "b.tar.gz") as archive:
        archive.extractall(site.home, filter="data")
    assert "users resume" in (site.home / "RESTORE.txt").read_text()
    assert "users resume" in (await site.cli("doctor")).stdout
    owner = await site.serve(ScriptedModel(obey))
    status, refusal = await owner.with_key(stolen["key"]).request("GET", "/v1/turns")
    assert status == 403 and "users resume" in refusal["error"]["message"]
    assert (await owner.with_key(kept["key"]).request("GET", "/health"))[0] == 200
    assert (await owner.run())["reason"] == "answered"
    assert (await owner.request("POST", "/v1/turns", {"input": "Hi.", "user": "ada"}))[0] == 403
    await site.json("keys", "revoke", stolen["id"])
    assert (await site.cli("users", "resume")).stdout == "Everybody is served again.\n"
    assert [(await owner.with_key(one["key"]).request("GET", "/v1/me"))[0] for one in (stolen, kept)] == [401, 200]
    assert "users resume" not in (await site.cli("doctor")).stdout


async def test_only_the_owners_chats_are_served_until_an_admin_resumes_the_others(site):
    site.configure(ANN_IS_THE_OWNER, '[users.root]\nrole = "admin"\naccounts = ["fake:cy"]')
    async with chatting(site, "bob") as say:
        await say("bob", "Hi.")
    await mark_as_a_backup(site)
    async with chatting(site, "bob") as say:
        for user, text, chat in (("bob", "Hi.", None), ("bob", "Hi.", "group"), ("cy", "/status", None)):
            assert "restored from a backup" in await say(user, text, chat)
        assert await say("ann", "Hi.") == "Echo Hi."
        await site.cli("users", "resume")
        assert await say("bob", "Again.") == "Echo Again."
    assert len(await site.json("turns", "list")) == 3


async def test_the_jobs_of_others_wait_and_are_not_lost(site):
    for user in ("ada", "owner"):
        await site.json("cron", "add", "1h", "Report.", "--user", user)
    await mark_as_a_backup(site)
    owner = await site.serve(ScriptedModel(obey), clock=VirtualClock(time.time() + 7200))
    await owner.ended((await until(lambda: owner.listed("/v1/turns")))[0])
    assert [turn["user"] for turn in await owner.listed("/v1/turns")] == ["owner"]
    await site.cli("users", "resume")
    await until(lambda: owner.listed("/v1/turns?user=ada"))


async def test_a_user_whom_only_the_restored_settings_name_is_suspended_too(site):
    site.configure('[users.root]\nrole = "admin"\naccounts = ["fake:cy"]')
    await mark_as_a_backup(site)
    async with chatting(site, "ann") as say:
        assert "restored from a backup" in await say("cy", "Hi.")


async def test_a_home_that_had_one_person_suspends_nobody(site):
    async with chatting(site, "ann") as say:
        await say("ann", "Hi.", "group")
    await mark_as_a_backup(site)
    assert "users resume" not in (await site.cli("doctor")).stdout
    ada = await (await site.serve(ScriptedModel(obey))).as_user("ada")
    assert (await ada.run())["reason"] == "answered"
