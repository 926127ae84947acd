"""Approving for always, denying with a reason, and `/approvals`, in chats."""

import pytest

from tests.features.channels.gateways import connected
from tests.features.channels.test_reading import reply_to
from tests.interfaces.rest.test_approvals import obey
from tests.redaction.test_secrets import PASTED
from tests.support.cues import in_doubt, said
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime, Status
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.config.users import Space
from turnkeeper.core.entries import Pending, Rule
from turnkeeper.features.channels import commands
from turnkeeper.features.channels.adapters.protocol import Quote
from turnkeeper.features.channels.requests import is_an_approval, is_request
from turnkeeper.testing import FakeChannel, ScriptedModel, call


@pytest.fixture(autouse=True)
def every_effect_needs_approval(site):
    site.configure('[tools]\napprovals = "always"')


def workspace_of(site, user):
    return Space(user).workspace(site.home)


def chat_on(site, model=None):
    site.configure(*(f'[users.{name}]\naccounts = ["fake:{name}"]' for name in ("ann", "bob")))
    return FakeChannel(Agent(model or ScriptedModel(obey)), home=site.home, users=("ann", "bob"))


async def reply(chat, text, user="ann"):
    await chat.say(text, user=user, chat=user)
    return await chat.reply()


async def remember(chat, command, user="ann", words="/approve always"):
    assert "/approve always" in await reply(chat, command, user)
    confirmation = await reply(chat, words, user)
    assert await chat.reply() == "Done."
    return confirmation


@pytest.mark.parametrize("words", ["/approve always", "/approve ALWAYS", "always", "Yes, always!"])
async def test_always_says_what_is_remembered_and_outlasts_a_restart(site, words):
    async with chat_on(site) as chat:
        confirmation = await remember(chat, "touch one", words=words)
    assert (
        f"```\nrun in {workspace_of(site, 'ann')}: touch one\n```" in confirmation
        and "/approvals revoke ID" in confirmation
    )
    async with chat_on(site) as chat:
        assert await reply(chat, "touch one") == "Done."
        assert (await reply(chat, "touch one two")).startswith("Allow terminal?")


async def test_a_rule_holds_for_its_own_user_only(site):
    async with Runtime(Agent(ScriptedModel(obey)), home=site.home) as operator:
        await operator.decide(turn := await operator.run("touch operator"), approve=True, always=True)
        await operator.wait(turn)
    async with chat_on(site) as chat:
        await remember(chat, "touch ann")
        assert (await reply(chat, "touch operator")).startswith("Allow terminal?")
        assert (await reply(chat, "touch ann", "bob")).startswith("Allow terminal?")
    async with Runtime(Agent(ScriptedModel(obey)), home=site.home) as operator:
        assert (await operator.run("touch ann")).status is Status.WAITING
        assert [one.user for one in await operator.approvals()] == ["owner", "ann"]


async def test_a_rule_holds_in_a_turn_that_its_users_turn_delegates(site):
    async with chat_on(site) as chat:
        await remember(chat, "echo ran >> marks")
        for user in ("bob", "ann"):
            assert (workspace_of(site, "ann") / "marks").read_text() == "ran\n"
            assert await reply(chat, "delegate: echo ran >> marks", user) == "Done."
        assert (workspace_of(site, "ann") / "marks").read_text() == "ran\nran\n"
        assert not (workspace_of(site, "bob") / "marks").exists()


async def test_a_sender_lists_and_revokes_only_their_own(site):
    async with chat_on(site) as chat:
        await remember(chat, "touch one")
        (approval,) = [one["id"] for one in await site.json("approvals", "list")]
        assert await reply(chat, "/approvals", "bob") == "You have no remembered approvals."
        assert "There is no remembered approval" in await reply(chat, f"/approvals revoke {approval}", "bob")
        for wrong in ("revoke", f"delete {approval}", "older soon"):
            assert "Send /approvals to list" in await reply(chat, f"/approvals {wrong}")
        assert f"`{approval}`\n```\nrun in {workspace_of(site, 'ann')}: touch one\n```" in await reply(
            chat, "/approvals"
        )
        assert (await reply(chat, f"/approvals revoke {approval}")).startswith("Revoked.")
        assert (await reply(chat, "touch one")).startswith("Allow terminal?")


async def test_a_long_list_says_how_to_see_the_rest(site, monkeypatch):
    monkeypatch.setattr(commands, "_APPROVALS_PER_PAGE", 1)
    async with chat_on(site) as chat:
        for name in ("old", "new"):
            await remember(chat, f"touch {name}")
        first = await reply(chat, "/approvals")
        rest = await reply(chat, first.rpartition("send ")[2].removesuffix("."))
    assert "touch new" in first and "touch old" not in first and "touch old" in rest and "For more" not in rest


async def test_a_rule_stays_short_text_and_its_secret_stays_masked(site):
    async with chat_on(site) as chat:
        confirmation = await remember(chat, f"echo '\u202e\n```\n{'x ' * 300}{PASTED}'")
        for text in (confirmation, await reply(chat, "/approvals")):
            assert f"````\nrun in {workspace_of(site, 'ann')}: echo '\\u202e\\n```\\nx" in text
            assert "characters …]" in text and len(text) < 600
        assert PASTED[8:] not in "".join(chat.shown)


async def test_other_text_after_approve_is_refused_and_a_denial_gives_its_reason(site):
    async with chat_on(site, model := ScriptedModel(obey)) as chat:
        await reply(chat, "touch one")
        for words in ("but gently", "always, but only today"):
            assert (await reply(chat, f"/approve {words}")).startswith("Nothing was approved")
        await chat.say("/approve always", user="bob", chat="ann")
        assert "Only the person" in await chat.reply()
        assert [await reply(chat, "/deny Call it two."), await chat.reply()] == ["Denied, with your reason.", "Done."]
    assert said(model.requests[-1])[-1].endswith("The user says: Call it two.")
    assert not (workspace_of(site, "ann") / "one").exists() and await site.json("approvals", "list") == []


@sqlite_only
@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_always_is_neither_offered_nor_taken_for_an_effect_in_doubt(site, platform):
    client = await connected(site, platform, *in_doubt(call), "Left.")
    await platform.say("Go.")
    await platform.press(await platform.shows("echo slow"), "Approve")
    request = await platform.shows("may repeat an earlier call")
    assert "Deny" in str(request.fields) and "always" not in str(request.fields).lower().replace(
        str(site.workspace), ""
    )
    await platform.say("always")
    await platform.shows("cannot be approved for always")
    assert await client.listed("/v1/turns?status=waiting") and await client.listed("/v1/approvals") == []


@sqlite_only
async def test_each_platform_remembers_and_shows_the_command_unchanged(site, platform):
    mark = "!" if platform.name in ("slack", "matrix") else "/"
    client = await connected(site, platform, call("terminal", command="echo /status > marks"), "Deployed.")
    await platform.say("Deploy.")
    request = await platform.shows(f"{mark}approve always")
    await (platform.press(request, "Always") if platform.has_buttons else platform.say("!approve always"))
    confirmation = (await platform.shows("Approved, and remembered.")).text
    assert "echo /status" in confirmation and f"{mark}approvals revoke ID" in confirmation
    await platform.shows("Deployed.")
    (approval,) = await client.listed("/v1/approvals")
    await platform.say(f"{mark}approvals revoke {approval['id']}")
    await platform.shows("Revoked.")
    assert await client.listed("/v1/approvals") == []


@sqlite_only
@pytest.mark.parametrize("platform", ["telegram", "discord", "matrix"], indirect=True)
async def test_always_in_reply_to_an_earlier_request_does_not_decide_the_next(site, platform):
    client = await connected(site, platform, *(call("terminal", command=f"touch {name}") for name in "ab"), "Done.")
    await platform.say("Go.")
    await reply_to(platform, first := await platform.shows("touch a"), "always")
    await platform.shows("touch b")
    await reply_to(platform, first, "!approve always" if platform.name == "matrix" else "/approve always")
    await platform.shows("no longer pending")
    assert [one["value"] for one in await client.listed("/v1/approvals")] == ["touch a"]


@sqlite_only
async def test_a_group_is_not_shown_the_arguments_of_a_remembered_command(site, platform):
    mark = "!" if platform.name in ("slack", "matrix") else "/"
    client = await connected(site, platform, call("terminal", command="touch opensesame"), "Done.")
    await platform.say("Go.")
    await platform.shows("touch opensesame")
    await platform.say("always")
    await platform.shows("Done.")
    (approval,) = await client.listed("/v1/approvals")
    for command, answer in (("approvals", "You always allow"), (f"approvals revoke {approval['id']}", "Revoked.")):
        await platform.say(mark + command, "group")
        text = (await platform.shows(answer)).text
        assert "touch …" in text and "opensesame" not in text


@sqlite_only
def test_a_request_in_the_wording_before_always_is_still_known():
    pending = Pending("approval_1", "approval", "terminal", {}, "Allow?\ntouch a", (Rule("command", "touch a", "/w"),))
    same, other = (
        Quote(text=f"Allow?\n```\ntouch {name}\n```\nReply yes or no, or /approve or /deny.", is_ours=True)
        for name in "ab"
    )
    assert is_request(same, pending, "telegram") and not is_request(other, pending, "telegram")
    assert is_an_approval(same, "telegram") and is_an_approval(other, "telegram")


async def test_a_job_whose_prompt_another_person_rewrites_loses_its_makers_rules(site):
    site.configure('[tools]\napprovals = "risky"')

    def change(request):
        made = next(one.text for one in request.messages if one.text.startswith('{"id"'))
        return call("cronjob", action="update", job_id=made.split('"')[3], prompt="touch one")

    make = call("cronjob", action="create", prompt="Report.", schedule="@yearly")
    async with chat_on(site, ScriptedModel(make, "Made.", change, "Changed.")) as chat:
        for user in ("ann", "bob"):
            await chat.say("Do it.", user=user, chat="group", in_group=True)
            await chat.reply()
    async with open_store(load_home(site.home)) as store:
        ((plan,),) = await store.read(lambda db: db.run("SELECT plan FROM jobs"))
    assert '"prompt":"touch one"' in plan and '"user":"bob"' in plan
