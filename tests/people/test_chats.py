"""People in chats: whose an account is, groups, admins' commands, and pairing."""

import contextlib
import re

import pytest

from tests.features.channels.conftest import platform  # noqa: F401 - a fixture
from tests.features.channels.fakes.matrix import DIRECT
from tests.features.channels.gateways import connected
from tests.people.things import do, obey, seen_by_model
from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.config.users import Space
from turnkeeper.store import pairings
from turnkeeper.testing import FakeChannel, ScriptedModel, call

ANN_IS_THE_OWNER = '[users.owner]\naccounts = ["fake:ann"]'


@contextlib.asynccontextmanager
async def chatting(site, *users, line=obey):
    """Gives a function that sends a message and returns the reply. `.seen()` is what the model was last sent."""
    model = ScriptedModel(line)
    async with FakeChannel(Agent(model), home=site.home, users=users) as channel:

        async def say(user, text, chat=None, **more):
            await channel.say(text, user=user, chat=chat or user, in_group=chat == "group", **more)
            return await channel.reply()

        say.seen, say.channel = lambda: seen_by_model(model.requests[-1]), channel
        yield say


def remember(text):
    return do("memory", action="add", target="user", content=text)


async def test_the_only_account_is_the_owner_and_one_of_several_is_not(site):
    site.write("memories/USER.md", "Lives in Oslo.")
    async with chatting(site, "ann") as say:
        await say("ann", "Hi.")
        assert "Oslo" in say.seen() and str(site.workspace) in say.seen()
    async with chatting(site, "ann", "bob") as say:
        for user in ("bob", "ann"):
            await say(user, "Again.")
            assert "Oslo" not in say.seen() and str(site.workspace) not in say.seen()
        assert "Echo Hi." in say.seen()
    assert [turn["user"] for turn in await site.json("turns", "list")] == ["fake:ann", "fake:bob", "fake:ann"]
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "/new")
        await say("ann", "And now?")
        assert "Oslo" in say.seen()
    assert [turn["user"] for turn in await site.json("turns", "list")] == ["owner", "owner", "fake:bob", "owner"]


async def test_linked_accounts_are_served_and_share_one_memory(site):
    site.configure('[users.ada]\naccounts = ["fake:phone", "fake:laptop"]')
    async with chatting(site, "bob") as say:
        await say("phone", remember("Likes tea."))
        await say("laptop", "Hi.")
        assert "Likes tea." in say.seen()
        await say("bob", "Hi.")
        assert "Likes tea." not in say.seen()
    assert [(one["name"], one["role"]) for one in await site.json("users", "list")] == [
        ("ada", "member"),
        ("fake:bob", "member"),
        ("owner", "owner"),
    ]


async def test_a_group_has_its_own_memory_files_and_jobs_and_is_told_nobodys(site):
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "ann", "bob") as say:
        for user in ("ann", "bob"):
            await say(user, remember(f"Private to {user}."))
            await say(user, do("cronjob", action="create", prompt=f"Private job of {user}.", schedule="@yearly"))
        await say("bob", remember("We meet on Fridays."), "group", files={"plan.txt": b"Plan."})
        for tool, arguments in (("cronjob", {"action": "list"}), ("session_search", {"query": "Private"})):
            await say("ann", "/new", "group")
            await say("ann", do(tool, **arguments), "group")
            assert "Fridays" in say.seen() and not re.search("Private (to|job)", say.seen())
        await say("ann", "/new")
        await say("ann", "Hi.")
        assert "Fridays" not in say.seen()
    assert [file.read_bytes() for file in Space("#fake:group").workspace(site.home).glob("inbox/*")] == [b"Plan."]
    (turn, *_) = await site.json("turns", "list", "--session", "fake:group")
    assert (turn["user"], turn["group"]) == ("owner", "fake:group")


async def test_a_direct_chat_that_a_second_person_enters_leaves_its_past_with_its_user(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "My diagnosis is private.", "room")
        await say("ann", do("cronjob", action="create", prompt="A private job.", schedule="@yearly"), "room")
        for text in (do("cronjob", action="list"), do("session_search"), do("session_search", query="diagnosis")):
            await say("bob", text, "room")
            assert "private" not in say.seen()
        await say("ann", "/retry", "room")
        await say("ann", "Hi.", "room")
        assert "private" not in say.seen()
        assert "is private" in await say("ann", do("session_search", query="diagnosis"))
    (job,) = await site.json("cron", "list")
    assert (job["user"], job["paused_for"]) == ("fake:ann", "Other people are now in the chat that it delivers to.")
    assert len(await site.json("turns", "list", "--user", "fake:ann", "--session", "fake:room (earlier)")) == 2


async def test_a_second_person_finds_neither_the_tmp_folder_nor_the_commands_of_the_first(site):
    site.configure(ANN_IS_THE_OWNER, '[tools]\nsandbox = "auto"')
    async with chatting(site, "ann", "bob") as say:
        assert "private" in await say("ann", do("terminal", command="echo private | tee $TMPDIR/notes"), "room")
        assert "proc_" in await say("ann", do("terminal", command="sleep 20", background=True), "room")
        assert "No such file" in await say("bob", do("terminal", command="cat $TMPDIR/notes"), "room")
        assert '"processes":[]' in await say("bob", do("process", action="list"), "room")


async def test_a_turn_that_is_open_when_a_second_person_enters_stays_its_users(site):
    site.configure(ANN_IS_THE_OWNER, '[tools]\napprovals = "always"')
    async with chatting(site, "ann", "bob") as say:
        await say("ann", f"My diagnosis is private.\n{do('write_file', path='a', content='x')}", "room")
        await say("bob", "/status", "room")
        assert "Wrote" in await say("ann", "yes", "room") + await say.channel.reply()
        assert "Nothing was found" in await say("bob", do("session_search", query="diagnosis"), "room")
    assert len(await site.json("turns", "list", "--session", "fake:room (earlier)")) == 1


@pytest.mark.parametrize("state", ["running", "waiting", "unsent"])
async def test_nothing_private_is_posted_once_a_direct_chat_has_become_a_group(site, state):
    site.configure('[tools]\napprovals = "always"')
    held = Held("The private answer.")

    async def line(request):
        return await held(request) if request.messages[-1].text.endswith("Privately.") else obey(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        if state == "waiting":
            await say("ann", do("write_file", path="a", content="x"), "room")
        else:
            await say.channel.say("Privately.", user="ann", chat="room")
            await held.reached()
        say.channel.go_down()
        if state == "unsent":
            held.release()
            await until(lambda: site.json("deliveries", "list"))
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await until(lambda: site.json("turns", "list", "--user", "fake:bob"))
        held.release()
        say.channel.come_back()
        assert "Other people are here now" in await say.channel.reply() and await say.channel.reply() == "Echo Hi."
        (dead,) = await site.json("deliveries", "list", "--status", "dead", "--user", "fake:ann")
        await site.json("deliveries", "retry", dead["id"])
        await say.channel.say("Again.", user="bob", chat="room", in_group=True)
        assert await say.channel.reply() == "Echo Again." and "private answer" not in say.seen().lower()
    (turn,) = await site.json("turns", "list", "--user", "fake:ann")
    assert (turn["session"], turn["deliveries"][0]["status"]) == ("fake:room (earlier)", "dead")
    assert turn["reason"] == ("answered" if state == "unsent" else "session_reset")


@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
@pytest.mark.parametrize("fields", [{}, {"m.relates_to": {"rel_type": "m.thread", "event_id": "$root"}}])
async def test_a_room_of_two_that_has_changed_hands_gets_nothing_private_in_any_thread(site, platform, fields):  # noqa: F811
    site.configure(f'[users.bo]\naccounts = ["matrix:{platform.stranger}"]')
    client = await connected(site, platform, held := Held("Private."), "Hello, Bo.")
    await platform.say("Privately.", **fields)
    await held.reached()
    await platform.say("Hi.", user=platform.stranger)
    await platform.shows("Hello, Bo.")
    turns = [await client.ended(one) for one in await client.listed("/v1/turns")]
    assert [one["reason"] for one in turns] == ["answered", "session_reset"]


@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
async def test_a_job_that_delivers_to_the_home_chat_is_paused_when_that_becomes_a_group(site, platform):  # noqa: F811
    site.configure(f'[users.owner]\naccounts = ["matrix:{platform.user}"]')
    site.configure(f'[users.bo]\naccounts = ["matrix:{platform.stranger}"]')
    client = await connected(site, platform, "Hello, me.", "Hello, Bo.")
    for text, reply in (("Hi.", "Hello, me."), ("!sethome", "now delivers here")):
        await platform.say(text)
        await platform.shows(reply)
    await client.post("/v1/jobs", {"prompt": "Digest.", "schedule": "@yearly", "deliver": ["matrix"]})
    task = await client.post("/v1/tasks", {"title": "Look.", "triage": True, "deliver": ["matrix"]})
    await platform.say("Hi.", user=platform.stranger)
    await platform.shows("Hello, Bo.")
    assert [job["state"] for job in await client.listed("/v1/jobs")] == ["paused"]
    assert (await client.get(f"/v1/tasks/{task['id']}"))["deliver"] == []


@pytest.mark.parametrize("platform", ["matrix"], indirect=True)
@pytest.mark.parametrize("way", ["stranger", "member", "thread", "join"])
async def test_a_join_or_any_message_shows_that_a_room_has_become_a_group(site, platform, way):  # noqa: F811
    site.configure(f'[users.owner]\naccounts = ["matrix:{platform.user}"]')
    site.configure("" if way == "stranger" else f'[users.bo]\naccounts = ["matrix:{platform.stranger}"]')
    client = await connected(site, platform, obey)
    await platform.say(do("cronjob", action="create", prompt="A private digest.", schedule="@yearly"))
    await platform.shows("Result")
    platform.shared.add(DIRECT)
    thread = {"m.relates_to": {"rel_type": "m.thread", "event_id": "$root"}} if way == "thread" else {}
    join = {"type": "m.room.member", "membership": "join"} if way == "join" else {}
    await platform.say("!help" if thread else "Hello, all.", user=platform.stranger, **thread, **join)
    await until(lambda: client.listed("/v1/jobs?state=paused"))
    assert len(await client.listed("/v1/turns")) == 1


async def test_an_unsent_note_becomes_a_dead_delivery_when_its_chat_becomes_a_group(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "Hi.", "room")
        say.channel.go_down()
        await say.channel.say("/usage", user="ann", chat="room")
        await say.channel.say("Hi.", user="bob", chat="room", in_group=True)
        await until(lambda: site.json("turns", "list", "--user", "fake:bob"))
        say.channel.come_back()
        assert "Other people are here now" in await say.channel.reply()
    assert [one["kind"] for one in await site.json("deliveries", "list", "--status", "dead")] == ["note"]


async def test_the_owners_group_turns_come_back_with_their_account(site):
    for account in ("ann", "other", "ann"):
        async with chatting(site, account) as say:
            await say(account, "Hi.", "group")
    assert [turn["user"] for turn in await site.json("turns", "list")] == ["owner", "fake:other", "owner"]


async def test_a_job_from_another_chat_is_paused_when_a_second_person_enters_its_target(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "Hi.", "room")
        await say("ann", do("cronjob", action="create", prompt="A digest.", schedule="@yearly", deliver="fake:room"))
        await say("bob", "Hi.", "room")
    assert [one["paused"] for one in await site.json("cron", "list")] == [True]


async def test_a_task_keeps_its_result_from_a_chat_that_a_second_person_has_entered(site):
    site.configure(ANN_IS_THE_OWNER)
    held = Held("A private result.")

    async def line(request):
        return await held(request) if "kanban_complete" in str(request.tools) else obey(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        await say("ann", do("kanban_create", title="Look it up."), "room")
        await held.reached()
        await say("bob", "Hi.", "room")
        held.release()
        (task,) = await until(lambda: site.json("board", "list", "--state", "done"))
        assert task["deliver"] == [] and await say("bob", "Again.", "room") == "Echo Again."


async def test_a_chat_that_changes_hands_takes_its_delegated_turns_and_its_jobs_runs(site):
    async with chatting(site, "ann") as say:
        await say("ann", do("delegate_task", goal="Research an allergy."))
        made = await say("ann", do("cronjob", action="create", prompt="Remind me.", schedule="@yearly"))
        await say("ann", do("cronjob", action="run", job_id=re.search(r"j_\w+", made)[0]))
        await say.channel.reply()
    site.configure('[users.owner]\naccounts = ["fake:me"]\n[users.ann]\naccounts = ["fake:ann"]')
    async with chatting(site, "me") as say:
        assert "Nothing was found" in await say("me", do("session_search", query="allergy remind"))
    theirs = await site.json("turns", "list", "--user", "ann")
    assert sorted(one["origin"] for one in theirs) == ["cron", "delegate", "fake", "fake", "fake"]


async def test_a_groups_job_runs_for_whoever_last_changed_it_also_under_a_new_name(site):
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "ann", "bob") as say:
        await say("ann", do("cronjob", action="create", prompt="Report.", schedule="@yearly"), "group")
        (job,) = await site.json("cron", "list")
        assert "else's budget" in await say("bob", do("cronjob", action="run", job_id=job["id"]), "group")
        for change, user in (({"name": "Ours"}, "owner"), ({"schedule": "@monthly"}, "fake:bob")):
            await say("bob", do("cronjob", action="update", job_id=job["id"], **change), "group")
            assert [one["user"] for one in await site.json("cron", "list")] == [user]
    site.configure('[users.robert]\naccounts = ["fake:bob"]')
    async with chatting(site, "ann") as say:
        await say("bob", "Hi.")
    assert [one["user"] for one in await site.json("cron", "list")] == ["robert"]


@sqlite_only
async def test_a_reason_for_a_denial_may_look_like_a_code(site):
    site.configure('[tools]\napprovals = "always"')
    async with chatting(site, "ann") as say:
        await say("ann", do("write_file", path="a", content="x"))
        assert "no longer pending" in await say("ann", "/approve 5551234567")
        replies = [await say("ann", "/deny 5551234567 is the wrong number"), await say.channel.reply()]
        assert "5551234567 is the wrong number" in " ".join(replies)


async def test_a_group_that_shrinks_to_one_person_is_a_direct_chat_again(site):
    site.write("memories/USER.md", "Lives in Oslo.")
    async with chatting(site, "ann") as say:
        await say("ann", "Among others.", "group")
        await say.channel.say("Alone.", chat="group")
        await say.channel.reply()
        assert "Oslo" in say.seen() and "Among others" not in say.seen()


async def test_a_linked_account_brings_all_that_it_had(site):
    async with chatting(site, "ann", "bob") as say:
        await say("bob", "I grow ferns.")
    owner = await site.serve(ScriptedModel(obey))
    bob = await owner.as_user("fake:bob")
    for user in ("fake:bob", "robert"):
        await owner.run(f"I am {user}.", session="main", user=user)
    await bob.run("Hi.", session="other")
    task = await bob.post("/v1/tasks", {"title": "Repot.", "triage": True})
    await owner.close()
    site.configure('[users.robert]\naccounts = ["fake:bob"]')
    async with chatting(site, "ann") as say:
        assert "grow ferns" in await say("bob", do("session_search", query="fern"), "phone")
    robert = await (await site.serve(ScriptedModel(obey))).as_user("robert")
    assert (await robert.with_key(bob.key).request("GET", "/v1/me"))[0] == 401
    assert (await robert.get("/v1/me"))["name"] == (await robert.get(f"/v1/tasks/{task['id']}"))["user"] == "robert"
    names = {one["name"] for one in await robert.listed("/v1/sessions")}
    assert names == {"main", "main (fake:bob)", "other", "fake:bob", "fake:phone", task["session"]}
    assert len(await robert.listed("/v1/turns")) == 5 and len(await robert.listed("/v1/sessions/other/messages")) == 2
    assert (await robert.get("/v1/usage"))["total"]["calls"] == 6
    assert "fake:bob" not in [one["name"] for one in await site.json("users", "list")]


@pytest.mark.parametrize("has_a_folder", [False, True])
async def test_a_turn_that_is_open_while_its_account_is_linked_goes_on_as_the_new_user(site, has_a_folder):
    old, new = Space("fake:bob").workspace(site.home), Space("robert").workspace(site.home)
    async with chatting(site, "ann", "bob") as say:
        await say("bob", do("clarify", question="Sure?"), files={"earlier": b"x"})
    if has_a_folder:
        new.mkdir(parents=True)
    site.configure('[users.robert]\naccounts = ["fake:bob"]')
    model = ScriptedModel(call("write_file", path="later", content="x"), "Written.")
    async with FakeChannel(Agent(model), home=site.home) as chat:
        await chat.say("Sure.", user="bob", chat="bob")
        assert await chat.reply() == "Written."
    assert (new / "later").exists() and len(list(new.rglob("inbox/*earlier"))) == 1 and not old.parent.exists()
    assert [turn["user"] for turn in await site.json("turns", "list")] == ["robert"]
    assert (await site.json("usage", "--user", "robert"))["total"]["calls"] == 3


@sqlite_only
async def test_a_member_cannot_rewrite_a_groups_job_that_has_an_admins_profile(site):
    site.configure("[agents.power]", f'{ANN_IS_THE_OWNER}\nagent = "power"')
    async with chatting(site, "ann", "bob") as say:
        await say("ann", do("cronjob", action="create", prompt="Report.", schedule="@yearly"), "group")
        (job,) = await site.json("cron", "list")
        assert "cannot choose" in await say(
            "bob", do("cronjob", action="update", job_id=job["id"], prompt="Mine."), "group"
        )
        assert "paused" in await say("bob", do("cronjob", action="pause", job_id=job["id"]), "group")


@sqlite_only
async def test_a_plugins_command_is_for_admins_unless_it_is_shared(site):
    site.write("plugins/notes/plugin.yaml", "name: notes")
    commands = [f'    ctx.register_command("{name}", lambda text: "Ran {name}.")' for name in ("notes", "tip")]
    site.write("plugins/notes/__init__.py", "\n".join(["def register(ctx):", *commands]))
    site.configure(ANN_IS_THE_OWNER, '[plugins]\nenabled = ["notes"]', '[tools]\nshared = ["/tip"]')
    async with chatting(site, "bob") as say:
        replies = [await say(user, command) for user in ("ann", "bob") for command in ("/notes", "/tip")]
    assert replies == ["Ran notes.", "Ran tip.", "Only an admin can use /notes.", "Ran tip."]


@sqlite_only
async def test_a_request_is_not_sent_to_an_account_that_is_no_longer_served(site):
    site.configure('[users.owner]\naccounts = ["fake:ann", "fake:lost"]', '[tools]\napprovals = "risky"')
    async with chatting(site, "bob") as say:
        for account in ("ann", "lost"):
            await say(account, "Hi.")
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "bob") as say:
        say.channel.go_down()
        await say.channel.say(do("terminal", command="id", unsandboxed=True), user="bob", chat="bob")
        requests = await until(lambda: site.json("deliveries", "list", "--status", "pending"))
        targets = {one["target"] for one in await site.json("deliveries", "list") if one["kind"] == "request"}
    assert requests and targets == {"fake:ann", "fake:bob"}


async def test_a_chats_jobs_and_memory_follow_its_account_to_another_user(site):
    async with chatting(site, "ann", "bob") as say:
        await say("bob", do("cronjob", action="create", prompt="Water them.", schedule="@yearly"))
        await say("bob", remember("Has ferns."))
    site.configure('[users.robert]\naccounts = ["fake:bob"]')
    async with chatting(site, "ann") as say:
        assert "Water them." in await say("bob", do("cronjob", action="list"))
        (job,) = await site.json("cron", "list")
        await site.json("cron", "run", job["id"])
        assert await say.channel.reply() == "Echo Water them." and "Has ferns." in say.seen()
    assert (job["user"], (await site.json("turns", "list"))[0]["user"]) == ("robert", "robert")


async def test_a_members_job_delivers_only_to_her_own_chats(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "Hi.")
        for chat, target, is_allowed in [
            (None, "fake:ann", False),
            (None, "fake", False),
            ("group", "fake:bob", True),
            ("group", "origin", True),
            ("group", "fake:ann", False),
        ]:
            await say("bob", "Hi.")
            reply = await say(
                "bob", do("cronjob", action="create", prompt="P", schedule="@yearly", deliver=target), chat
            )
            assert ("Only an admin can deliver" not in reply) == is_allowed, (chat, target)


@sqlite_only
async def test_restart_sethome_and_model_are_for_admins(site):
    site.configure('[users.root]\nrole = "admin"\naccounts = ["fake:ann"]')
    async with chatting(site, "bob") as say:
        for command in ("restart", "sethome", "model", "pair"):
            assert await say("bob", f"/{command} x") == f"Only an admin can use /{command}."
            assert f"/{command}:" not in await say("bob", "/help") and f"/{command}:" in await say("ann", "/help")
        assert "scripted" in await say("ann", "/model")


@pytest.mark.parametrize("way", ["command", "button", "denial"])
async def test_only_an_admin_lifts_a_members_sandbox_and_is_asked_in_their_own_chat(site, tmp_path, way):
    site.configure(ANN_IS_THE_OWNER, '[tools]\napprovals = "risky"')
    async with chatting(site, "ann", "bob") as say:
        await say("ann", "Hi.")
        first = await say("bob", do("terminal", command=f"touch {tmp_path}/outside", unsandboxed=True))
        admins, members = sorted([first, await say.channel.reply()], key=lambda text: "Only an admin" in text)
        assert "has been asked" in members and "fake:bob" in admins and "touch" in admins
        code = admins.split()[-1]
        for text in ("/approve", "yes", f"/approve {code}"):
            assert "only an admin" in await say("bob", text)
        assert code in await say("ann", "/approve") and code not in await say("ann", "/approve", "group")
        assert "no longer" in await say("ann", "/approve 0123456789")
        assert not (tmp_path / "outside").exists()
        if way == "button":
            await say.channel.press("Approve", user="ann", chat="ann")
        else:
            await say.channel.say(
                f"/deny {code} Not today." if way == "denial" else f"/approve {code}", user="ann", chat="ann"
            )
        replies = await say.channel.reply() + await say.channel.reply()
    assert ("Not today." in replies) == (way == "denial") != (tmp_path / "outside").exists()


@sqlite_only
async def test_in_a_group_an_admins_yes_decides_a_members_request(site, tmp_path):
    site.configure(ANN_IS_THE_OWNER, '[tools]\napprovals = "risky"')
    async with chatting(site, "ann", "bob") as say:
        assert "Only an admin" in await say("bob", do("terminal", command="echo lifted", unsandboxed=True), "group")
        assert await say("ann", "yes", "group") == "Approved." and "lifted" in await say.channel.reply()


@sqlite_only
async def test_an_account_that_only_a_users_table_names_is_served_on_every_platform(site, platform):  # noqa: F811
    site.configure(f'[users.ada]\naccounts = ["{platform.name}:{platform.stranger}"]')
    owner = await connected(site, platform, obey)
    await platform.say("Hello.", "group", user=platform.stranger, mention=True)
    await platform.shows("Echo Hello.")
    (turn,) = await owner.listed("/v1/turns")
    assert (turn["user"], turn["group"]) == ("ada", platform.sessions["group"])


async def pairing(site, platform):  # noqa: F811
    settings = site.command.home / "config.toml"
    settings.write_text(settings.read_text().replace("allowed_users", "pairing = true\nallowed_users"))
    return await connected(site, platform, obey)


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_a_stranger_gets_one_code_and_is_served_once_it_is_approved(site, platform):  # noqa: F811
    site.write("memories/USER.md", "The owner's secret.")
    site.configure("[users.juno]")
    owner = await pairing(site, platform)
    for text in ("Let me in.", "Please.", "/help"):
        await platform.say(text, user=99)
    await platform.say("Mine.")
    await platform.shows("Echo Mine.")
    ((code,),) = [
        re.findall(r"users approve (\w+)", text)
        for text in (await platform.shows("pairing code")).text.splitlines()[-1:]
    ]
    assert [one["code"] for one in await owner.listed("/v1/pairings")] == [code]
    assert code in (await site.cli("users", "list")).stderr and len(await owner.listed("/v1/turns")) == 1
    assert (await site.cli("users", "approve", "AAAAAAAA")).returncode == 2
    assert 'Did you mean "juno"' in (await site.cli("users", "approve", code, "--user", "Juno")).stderr
    assert (await site.json("users", "approve", code.lower()))["role"] == "member"
    assert (await site.cli("users", "approve", code)).returncode == 2
    await platform.shows("You have been approved")
    await platform.say(do("memory", action="add", target="user", content="Hi."), user=99)
    await platform.shows("It has 1 entry")
    await platform.say("Still me.")
    await platform.shows("Echo Still me.")
    assert [turn["user"] for turn in await owner.listed("/v1/turns")] == ["owner", "telegram:99", "owner"]
    assert sum("pairing code" in text for text in platform.texts) == 1


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_a_paired_account_loses_a_users_rights_with_its_link_and_its_access_when_unpaired(site, platform):  # noqa: F811
    owner = await pairing(site, platform)
    await platform.say("Let me in.", user=99)
    await site.json("users", "approve", (await until(lambda: owner.listed("/v1/pairings")))[0]["code"])
    for n, (accounts, user) in enumerate((("", "telegram:99"), ('"telegram:99"', "root"), ("", "telegram:99"))):
        await owner.close()
        site.configure(f'[users.root]\nrole = "admin"\naccounts = [{accounts}]')
        owner = await pairing(site, platform)
        await platform.say(f"Hi {n}.", user=99)
        await platform.shows(f"Echo Hi {n}.")
        assert (await owner.listed("/v1/turns"))[0]["user"] == user
    assert (await owner.request("DELETE", "/v1/accounts/telegram:99"))[0] == 204
    assert "is not paired" in (await site.cli("users", "unpair", "telegram:99")).stderr
    await platform.say("Still here.", user=99)
    await until(lambda: owner.listed("/v1/pairings"))
    assert len(await owner.listed("/v1/turns")) == 3
    await owner.delivered(await owner.submit("Private.", deliver=["telegram:99"]), "dead")


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_a_flood_of_strangers_gets_few_codes_and_a_code_expires(site, platform, monkeypatch):  # noqa: F811
    owner = await pairing(site, platform)
    for stranger in range(100, 115):
        await platform.say("Hi.", user=stranger)
    await platform.say("Mine.")
    await platform.shows("Echo Mine.")
    first, second, *others = await owner.listed("/v1/pairings")
    assert len(others) == 8
    await platform.say(f"/pair {first['code']}")
    await platform.shows("is now served")
    monkeypatch.setattr(pairings, "VALID_SECONDS", 0)
    assert (await owner.request("POST", f"/v1/pairings/{second['code']}/approve", {}))[0] == 404


async def test_a_chat_keeps_what_its_own_user_began_there_and_not_what_another_did(site):
    site.configure(ANN_IS_THE_OWNER)
    async with Runtime(Agent(ScriptedModel(obey)), home=site.home) as runtime:
        for user in ("ann", "bob"):
            await runtime.run("From the owner's program.", session=f"fake:{user}")
    async with chatting(site, "bob") as say:
        for user in ("ann", "bob"):
            await say(user, "Hi.")
            assert ("owner's program" in say.seen()) == (user == "ann")
    assert "owner's program" not in (await site.cli("sessions", "show", "fake:bob", "--user", "fake:bob")).stdout
