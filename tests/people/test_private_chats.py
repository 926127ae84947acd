"""What is meant for one person's chat reaches nobody else, whenever the chat changes and whatever was deleted."""

import asyncio
import math

import pytest

from tests.features.channels.conftest import platform  # noqa: F401 - a fixture
from tests.features.channels.fakes.matrix import DIRECT
from tests.features.channels.gateways import connected
from tests.people.test_chats import chatting, pairing
from tests.people.things import do, obey
from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper.runtime.commands import Added
from turnkeeper.store import deletion, spaces

THREAD = {"m.relates_to": {"rel_type": "m.thread", "event_id": "$root"}}
JOIN = {"type": "m.room.member", "membership": "join"}
DIGEST = do("cronjob", action="create", prompt="A private digest.", schedule="@yearly")
on_matrix = pytest.mark.parametrize("platform", ["matrix"], indirect=True)
on_telegram = pytest.mark.parametrize("platform", ["telegram"], indirect=True)


async def pair(owner, platform, **body):  # noqa: F811
    await platform.say("Let me in.", user=99)
    (request,) = await until(lambda: owner.listed("/v1/pairings"))
    await owner.post(f"/v1/pairings/{request['code']}/approve", body)


async def owners_room(site, platform):  # noqa: F811
    site.configure(f'[users.owner]\naccounts = ["matrix:{platform.user}"]')
    site.configure(f'[users.bo]\naccounts = ["matrix:{platform.stranger}"]')
    return await connected(site, platform, obey)


@on_matrix
async def test_a_private_thread_of_a_former_group_is_the_groups_once_more(site, platform):  # noqa: F811
    client = await owners_room(site, platform)
    platform.shared.add(DIRECT)
    await platform.say("In a group.", mention=True)
    await platform.shows("Echo")
    platform.shared.discard(DIRECT)
    await platform.say(DIGEST, **THREAD)
    await platform.shows("Result")
    platform.shared.add(DIRECT)
    await platform.say("Hello, all.", user=platform.stranger, mention=True)
    await platform.shows("Hello, all.")
    assert [job["state"] for job in await client.listed("/v1/jobs")] == ["paused"]


@on_matrix
async def test_a_newcomer_is_noticed_though_the_room_still_has_two_members(site, platform):  # noqa: F811
    client = await owners_room(site, platform)
    await platform.say(DIGEST)
    await platform.shows("Result")
    platform.user = platform.stranger
    await platform.say("", user=platform.stranger, **JOIN)
    assert len(await until(lambda: client.listed("/v1/jobs?state=paused"))) == 1


@pytest.mark.parametrize("has_written", [False, True])
async def test_a_private_message_that_is_still_being_fetched_is_not_answered_in_the_group(
    site, has_written, monkeypatch
):
    async with chatting(site, "ann", "bob") as say:
        fetch, reached, gate = say.channel._platform.fetch, asyncio.Event(), asyncio.Event()

        async def slowly(*arguments):
            reached.set()
            await gate.wait()
            return await fetch(*arguments)

        monkeypatch.setattr(say.channel._platform, "fetch", slowly)
        if has_written:
            await say("ann", "Hi.", "room")
            await until(lambda: site.json("deliveries", "list", "--status", "sent"))
        await say.channel.say("Private.", user="ann", chat="room", files={"a.txt": b"x"})
        await reached.wait()
        await say.channel.say("Hello.", user="stranger", chat="room", in_group=True)
        await say("bob", "Meanwhile.")
        gate.set()
        assert "Other people are here now" in await say.channel.reply()
    turn = (await site.json("turns", "list", "--user", "fake:ann"))[0]
    assert (turn["session"], turn["reason"]) == ("fake:room (earlier)", "cancelled")
    assert sorted(one["name"] for one in await site.json("sessions", "list")) == ["fake:bob", "fake:room (earlier)"]


async def test_a_reply_to_a_first_command_is_withheld_from_the_group(site):
    async with chatting(site, "ann", "bob") as say:
        say.channel.go_down()
        await say.channel.say("/usage", user="ann", chat="room")
        await until(lambda: site.json("deliveries", "list"))
        assert await site.json("sessions", "list") == []
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await until(lambda: site.json("turns", "list"))
        say.channel.come_back()
        assert "Other people are here now" in await say.channel.reply()


async def test_a_slow_plugin_commands_reply_is_not_posted_in_the_group(site):
    site.configure('[users.owner]\naccounts = ["fake:ann"]')
    async with chatting(site, "bob") as say:
        reached, gate = asyncio.Event(), asyncio.Event()

        async def balance(_):
            reached.set()
            await gate.wait()
            return "A private balance."

        say.channel._gateway.engine.commands.added["balance"] = Added("Shows it.", balance)
        await say.channel.say("/balance", user="ann", chat="room")
        await reached.wait()
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await say("bob", "Meanwhile.")
        gate.set()
        assert await say.channel.reply() == "Echo Hi."


async def test_a_withheld_answer_stays_withheld_when_its_chats_session_is_deleted(site):
    async with chatting(site, "ann", "bob") as say:
        say.channel.go_down()
        await say.channel.say("Private.", user="ann", chat="room")
        await until(lambda: site.json("deliveries", "list"))
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await until(lambda: site.json("turns", "list", "--user", "fake:bob"))
        say.channel.come_back()
        assert "Other people" in await say.channel.reply() and await say.channel.reply() == "Echo Hi."
        (dead,) = await site.json("deliveries", "list", "--status", "dead", "--user", "fake:ann")
        assert (await site.cli("sessions", "delete", "fake:room")).returncode == 0
        await site.json("deliveries", "retry", dead["id"])
        await until(lambda: site.json("deliveries", "list", "--status", "dead", "--user", "fake:ann"))
        assert "Echo Private." not in say.channel.shown


@on_matrix
async def test_a_job_is_paused_for_a_newcomer_though_its_chats_session_was_deleted(site, platform):  # noqa: F811
    client, path = await owners_room(site, platform), f"/v1/sessions/matrix:{DIRECT}"
    await platform.say(DIGEST)
    await client.delivered((await until(lambda: client.listed("/v1/turns")))[0])
    assert [(await client.request(method, path))[0] for method in ("DELETE", "GET", "DELETE")] == [204, 404, 404]
    assert f"matrix:{DIRECT}" not in [one["name"] for one in await client.listed("/v1/sessions")]
    platform.shared.add(DIRECT)
    await platform.say(do("cronjob", action="list"), user=platform.stranger, mention=True)
    await until(lambda: platform.texts[1:] and "Result" in platform.texts[-1])
    (job,) = await client.listed("/v1/jobs")
    assert (job["state"], job["group"]) == ("paused", None) and "digest" not in platform.texts[-1]


@on_matrix
async def test_a_deleted_private_thread_gets_no_result_once_its_room_is_a_group(site, platform):  # noqa: F811
    client = await owners_room(site, platform)
    await platform.say(DIGEST, **THREAD)
    await client.delivered((await until(lambda: client.listed("/v1/turns")))[0])
    (job,) = await client.listed("/v1/jobs")
    assert (await client.request("DELETE", f"/v1/sessions/{job['deliver'][0]}"))[0] == 204
    await client.delivered(await client.post(f"/v1/jobs/{job['id']}/run"))
    platform.shared.add(DIRECT)
    await platform.say("Hello, all.", user=platform.stranger, mention=True)
    await platform.shows("Hello, all.")
    await client.delivered(await client.post(f"/v1/jobs/{job['id']}/run"), "dead")


@on_telegram
async def test_a_deleted_chat_gets_deliveries_only_while_the_settings_allow_its_account(site, platform):  # noqa: F811
    site.configure('[users.ada]\naccounts = ["telegram:7"]')
    owner = await connected(site, platform, obey)
    await platform.say("Hi.", user=7)
    await platform.shows("Echo Hi.")
    assert (await owner.request("DELETE", "/v1/sessions/telegram:7"))[0] == 204
    for account, status in (("telegram:8", "dead"), ("telegram:7", "sent")):
        await owner.close()
        site.configure(f'[users.ada]\naccounts = ["{account}"]')
        owner = await connected(site, platform, obey)
        await owner.delivered(await owner.submit("News.", deliver=["telegram:7"]), status)


@on_matrix
async def test_what_went_to_a_deleted_users_room_does_not_go_to_the_group_that_follows(site, platform):  # noqa: F811
    site.configure(f'[users.ada]\naccounts = ["matrix:{platform.user}"]')
    site.configure(f'[users.bo]\naccounts = ["matrix:{platform.stranger}"]')
    client = await connected(site, platform, obey)
    await platform.say("Hi.")
    await platform.shows("Echo Hi.")
    await client.post("/v1/jobs", {"prompt": "For Ada.", "schedule": "@yearly", "deliver": [f"matrix:{DIRECT}"]})
    assert (await client.request("DELETE", "/v1/users/ada"))[0] == 200
    await platform.say("Hello.", user=platform.stranger)
    await platform.shows("Echo")
    assert len(await until(lambda: client.listed("/v1/jobs?state=paused"))) == 1


@on_telegram
@pytest.mark.parametrize("path", ["/v1/accounts/telegram:99", "/v1/users/telegram:99"])
async def test_a_chat_gets_deliveries_only_while_its_account_is_paired(site, platform, path):  # noqa: F811
    owner = await pairing(site, platform)
    await pair(owner, platform)
    await platform.say("Hi.", user=99)
    await platform.shows("Echo Hi.")
    assert (await owner.request("DELETE", path))[0] < 300
    await owner.delivered(await owner.submit("Not for you.", deliver=["telegram:99"]), "dead")
    await pair(owner, platform)
    await owner.delivered(await owner.submit("News.", deliver=["telegram:99"]))
    assert "Echo Not for you." not in platform.texts


@on_telegram
@pytest.mark.parametrize("is_deleted", [False, True])
async def test_a_chat_that_is_paired_as_another_user_stays_closed_until_it_is_written_in(site, platform, is_deleted):  # noqa: F811
    owner = await pairing(site, platform)
    await pair(owner, platform, user="ada")
    await platform.say("Hi.", user=99)
    await platform.shows("Echo Hi.")
    if is_deleted:
        assert (await owner.request("DELETE", "/v1/sessions/telegram:99"))[0] == 204
    await owner.request("DELETE", "/v1/accounts/telegram:99")
    await pair(owner, platform, user="bo")
    await owner.delivered(await owner.submit("For Ada.", deliver=["telegram:99"]), "dead")
    await platform.say("Bo here.", user=99)
    await platform.shows("Echo Bo here.")
    await owner.delivered(await owner.submit("For Bo.", deliver=["telegram:99"]))


@on_matrix
async def test_a_command_in_a_thread_does_not_draw_an_admins_notices_there(site, platform):  # noqa: F811
    client = await owners_room(site, platform)
    await platform.say("Hi.")
    await platform.shows("Echo Hi.")
    await platform.say("!help", **THREAD)
    await platform.shows("!stop")
    assert await client.gateway.engine.store.read(spaces.chats_of, ["owner"]) == [f"matrix:{DIRECT}"]


async def test_retention_reaches_a_chat_that_had_only_commands(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "/help", "room")
        store = say.channel._gateway.engine.store

        async def is_gone():
            await store.write(deletion.delete_ended, math.inf, [])
            return await store.read(spaces.holder, "fake:room") is None

        assert await store.read(spaces.holder, "fake:room") and await until(is_gone)


@pytest.mark.real_server
@sqlite_only
async def test_a_former_direct_chat_is_answered_after_its_turns_are_deleted_and_the_store_copied(site, postgres):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "Private.", "room")
        await until(lambda: site.json("deliveries", "list", "--status", "sent"))
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await say.channel.reply()
    for session in (["fake:room"], ["fake:room (earlier)", "--user", "fake:ann"]):
        assert (await site.cli("sessions", "delete", *session)).returncode == 0
    site.configure(f'[store]\nurl = "{postgres.new_database()}"')
    await site.json("store", "copy")
    async with chatting(site, "ann", "bob") as say:
        await say.channel.say("New.", user="bob", chat="room", in_group=True)
        assert await say.channel.reply() == "Echo New."


@on_telegram
async def test_a_deleted_user_gets_no_last_message_and_does_not_come_back_by_pairing(site, platform):  # noqa: F811
    site.configure('[users.ada]\naccounts = ["telegram:99"]')
    settings = site.command.home / "config.toml"
    settings.write_text(settings.read_text().replace("allowed_users", "pairing = true\nallowed_users"))
    owner = await connected(site, platform, held := Held("Too late."), "Welcome.")
    await platform.say("Hi.", user=99)
    await held.reached()
    await site.json("users", "delete", "ada")
    await pair(owner, platform)
    await platform.say("Hello again.", user=99)
    await platform.shows("Welcome.")
    assert [turn["user"] for turn in await owner.listed("/v1/turns")] == ["telegram:99"]
    assert not [text for text in platform.texts if "Stopped" in text]
