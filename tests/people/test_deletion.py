"""`users delete`."""

import json
import re
import subprocess
import tomllib
from types import SimpleNamespace

from tests.features.channels.fakes.telegram import FakeTelegram
from tests.people.test_chats import chatting, remember
from tests.people.test_every_route import everything_of
from tests.people.test_private_chats import pair
from tests.people.things import do, furnish, obey, seen_by_model
from tests.support import provider as replies
from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.core.entries import Sender
from turnkeeper.features.channels.adapters.protocol import Attachment, Incoming, Quote
from turnkeeper.store import deletion, erasure
from turnkeeper.testing import ScriptedModel, call


def places_holding(site, text):
    """The home's files, and the rows of a PostgreSQL store."""
    url = tomllib.loads((site.home / "config.toml").read_text()).get("store", {}).get("url")
    dump = (
        subprocess.check_output(
            ["pg_dump", "--data-only", "-n", "turnkeeper", url], text=True, stderr=subprocess.DEVNULL
        )
        if url
        else ""
    )
    return (
        site.files_holding(text)
        + [line for line in dump.splitlines() if text in line]
        + list(site.home.rglob(f"*{text}*"))
    )


async def test_nothing_of_the_user_is_left_and_everything_of_the_others(site, receiver):
    receiver.status = 422
    site.configure('[tools]\napprovals = "always"', '[users.adalovelace]\ntimezone = "Europe/Oslo"')
    owner = await site.serve(ScriptedModel(obey))
    await furnish(owner, "adalovelace", "hersecretwords")
    await furnish(owner, "bo", "hissecretwords")
    ada, his = await owner.as_user("adalovelace"), await everything_of(owner, "bo")
    assert places_holding(site, "hersecretwords") and await ada.listed("/v1/turns")
    assert (await site.json("users", "delete", "adalovelace"))["sessions"] == 8
    assert (await ada.request("GET", "/v1/turns"))[0] == 401
    assert places_holding(site, "hersecret") == [] and places_holding(site, "adalovelace") == []
    assert await everything_of(owner, "bo") == his and (site.home / "users/bo/memories/USER.md").exists()
    for name, problem in (("adalovelace", "There is no user"), ("owner", "cannot be deleted")):
        assert problem in (await site.cli("users", "delete", name)).stderr


async def test_a_running_turn_is_stopped_first(site):
    owner = await site.serve(ScriptedModel(held := Held()))
    await owner.submit("hersecretwords", user="c-17")
    await held.reached()
    status, erased = await owner.request("DELETE", "/v1/users/c-17")
    assert (status, erased["sessions"]) == (200, 1) and places_holding(site, "hersecret") == []


async def test_what_she_said_in_chats_and_under_her_accounts_own_name_goes_too(site):
    async with chatting(site, "ann", "bob") as say:
        await say("ann", remember("hersecretwords"))
        await say("bob", "Hello, all.", "group")
        await say("ann", do("cronjob", action="create", prompt="hersecretwords", schedule="@yearly"), "group")
    site.configure('[users.ada]\naccounts = ["fake:ann"]')
    assert (await site.json("users", "delete", "ada"))["turns"] == 2
    assert places_holding(site, "hersecret") == [] and await site.json("cron", "list") == []
    async with chatting(site, "cy", "bob") as say:
        await say("bob", "Anybody?", "group")
        assert "Hello, all." in say.seen()


async def test_her_files_in_a_group_go_and_so_do_the_summaries_that_quote_her(site):
    def line(request):
        return f"Summary: {seen_by_model(request)}" if not request.tools else "Noted."

    async with chatting(site, "ann", "bob", line=line) as say:
        await say("ann", "hersecretwords", "group", files={"hers.txt": b"hersecretwords"})
        for n in range(4):
            await say("bob", f"Hello {n}, all. " * 200, "group", files={"hers.txt": b"His."})
        await say("bob", "/compress", "group")
        await say("bob", "And now?", "group")
        assert "Summary: " in say.seen() and "hersecretwords" in say.seen()
        await site.json("users", "delete", "fake:ann")
        await say("bob", "Anybody?", "group")
        assert "hersecret" not in say.seen() and all(text in say.seen() for text in ("Hello 0", "And now?"))
    assert places_holding(site, "hersecret") == [] and len(list(site.home.rglob("inbox/*hers.txt"))) == 4
    assert (await site.json("doctor"))["problems"] == []


async def test_a_replys_copy_of_her_file_goes_and_a_file_that_she_replied_to_stays(site):
    async with chatting(site, "ann", "bob") as say:
        for n, (user, other) in enumerate((("ann", "bob"), ("bob", "ann"))):
            await say(user, "Look.", "group", files={"a.txt": f"Of {user}.".encode()}, identity=f"m{n}")
            quote = Quote(attachments=(Attachment(f"m{n}/a.txt", "a.txt"),))
            sender = Sender(other, "group", chat_type="group")
            await say.channel._receive(Incoming(f"r{n}", sender, "What is this?", replied_to=quote))
            await say.channel.reply()
    assert len(list(site.home.rglob("inbox/*"))) == 4
    await site.json("users", "delete", "fake:ann")
    assert [file.read_text() for file in site.home.rglob("inbox/*")] == ["Of bob."]


async def test_what_her_job_delivered_to_a_group_goes_from_its_history(site):
    def line(request):
        return "hersecret result" if request.messages[-1].text.endswith("Digest.") else obey(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        await say("bob", "Hi.", "group")
        for user, prompt in (("ann", "Digest."), ("bob", "His report.")):
            await say(user, do("cronjob", action="create", prompt=prompt, schedule="@yearly"), "group")
        for job in await site.json("cron", "list"):
            await site.json("cron", "run", job["id"])
            await say.channel.reply()
        await say("bob", "Morning.", "group")
        assert "hersecret" in say.seen()
        await site.json("users", "delete", "fake:ann")
        await say("bob", "Anybody?", "group")
        assert "hersecret" not in say.seen() and "Echo His report." in say.seen()
    assert places_holding(site, "hersecret") == []


async def test_her_jobs_answer_goes_from_the_runs_of_a_job_that_draws_on_it(site):
    given = []

    def line(request):
        given.append(text := request.messages[-1].text)
        return "hersecret result" if text.endswith("Gather.") else obey(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        for user, fields in (("ann", {"prompt": "Gather."}), ("bob", {"prompt": "Sum up.", "context_from": "Gather."})):
            made = await say(user, do("cronjob", action="create", schedule="@yearly", **fields), "group")
            await say(user, do("cronjob", action="run", job_id=made.split('"')[3]), "group")
            await say.channel.reply()
        assert any("hersecret" in text and text.endswith("Sum up.") for text in given)
        await site.json("users", "delete", "fake:ann")
    assert places_holding(site, "hersecret") == []


async def test_a_summary_that_is_being_written_does_not_bring_her_words_back(site):
    held = Held(lambda request: f"Summary: {seen_by_model(request)}")

    async def line(request):
        return "Noted." if request.tools else await held(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        await say("ann", "hersecretwords", "group")
        for text in (*(f"Hello {n}, all. " * 200 for n in range(4)), "/compress"):
            await say("bob", text, "group")
        await say.channel.say("And now?", user="bob", chat="group", in_group=True)
        await held.reached()
        await site.json("users", "delete", "fake:ann")
        held.release()
        assert await say.channel.reply() == "Noted."
        await say("bob", "Anybody?", "group")
        assert "hersecret" not in say.seen() and "Hello 0" in say.seen()
    assert places_holding(site, "hersecret") == []


async def test_a_summary_that_has_outlasted_her_turns_goes_too(site):
    def line(request):
        return f"Summary: {seen_by_model(request)}" if not request.tools else "Noted."

    async with chatting(site, "ann", "bob", line=line) as say:
        await say("ann", "hersecretwords", "group")
        for text in (*(f"Hello {n}, all. " * 200 for n in range(4)), "/compress", "And now?"):
            await say("bob", text, "group")
    (hers,) = await site.json("turns", "list", "--user", "fake:ann")

    async def as_retention_does(db):
        await db.lock("fake:group")
        await deletion.delete_turns(db, "id", hers["id"], ())

    async with open_store(load_home(site.home)) as store:
        await store.write(as_retention_does)
    assert places_holding(site, "hersecret")
    await site.cli("users", "delete", "fake:ann")
    assert places_holding(site, "hersecret") == []


async def test_what_her_job_delivered_goes_from_a_steer_and_what_anothers_delivered_stays(site):
    held = Held(call("read_file", path="absent"))

    async def line(request):
        return await held(request) if request.messages[-1].text.endswith("Look.") else obey(request)

    async with chatting(site, "ann", "bob", line=line) as say:
        for user, prompt in (("ann", "hersecretwords"), ("bob", "His report.")):
            await say(user, do("cronjob", action="create", name="A job", prompt=prompt, schedule="@yearly"), "group")
        await say.channel.say("Look.", user="bob", chat="group", in_group=True)
        await held.reached()
        for job in await site.json("cron", "list"):
            await site.json("cron", "run", job["id"])
            await say.channel.reply()
        await say.channel.say("/steer And this.", user="bob", chat="group", in_group=True)
        await until(lambda: site.json("turns", "list", "--status", "queued"))
        held.release()
        await say.channel.reply()
        assert "Echo hersecretwords" in say.seen()
        await site.json("users", "delete", "fake:ann")
        await say("bob", "Anybody?", "group")
        assert "hersecret" not in say.seen() and "Echo His report." in say.seen()


async def test_a_summary_that_is_made_in_the_middle_of_her_deletion_keeps_no_trace_of_her(site):
    async with chatting(site, "ann", "bob", line=lambda request: "Noted." if request.tools else "Summary.") as say:
        await say("ann", "hersecretwords", "group")
        for text in (*(f"Hello {n}, all. " * 200 for n in range(4)), "/compress"):
            await say("bob", text, "group")
        engine, meanwhile = say.channel._gateway.engine, ["And now?"]

        async def write(step, *arguments):
            if step is erasure._delete_turns and meanwhile:
                await say("bob", meanwhile.pop(), "group")
            return await engine.store.write(step, *arguments)

        await erasure.erase(SimpleNamespace(write=write), engine.clock, "fake:ann", engine.feature_rows())
        assert await engine.store.read(lambda db: db.column("SELECT person FROM quotations")) == ["fake:bob"]


async def test_her_message_goes_from_the_turn_that_it_steered(site):
    """Only its own sender can steer a turn, so the account has to pass to her while another user's turn is open."""
    model = ScriptedModel(held := Held(call("read_file", path="absent")), "Done.")
    async with FakeTelegram() as telegram:
        site.configure(telegram.config(), "pairing = true")
        owner = await site.serve(model)
        await pair(owner, telegram, user="bo")
        await telegram.say("Look.", "group", user=99, mention=True)
        await held.reached()
        await owner.request("DELETE", "/v1/accounts/telegram:99")
        await pair(owner, telegram, user="ada")
        await telegram.say("/steer hersecretwords", "group", user=99, mention=True)
        (steer,) = await until(lambda: owner.listed("/v1/turns?user=ada"))
        held.release()
        assert (await owner.ended(steer))["reason"] == "steered" and "hersecret" in seen_by_model(model.requests[-1])
        await site.close()
    await site.json("users", "delete", "ada")
    assert places_holding(site, "hersecret") == [] and len(await site.json("turns", "list")) == 1


def test_her_names_go_from_the_log_and_the_other_words_stay(command, provider):
    command.configure(provider.config())
    for user in ("ada", "adam", "ada-marie", "李", "李明", "info"):
        provider.script(replies.say("Done."))
        command("run", "--user", user, "--session", "main", "Hi.")
    for user in ("ada", "李", "info"):
        assert command("users", "delete", user).returncode == 0
    lines = [json.loads(line) for line in (command.home / "logs/turnkeeper.log").read_text().splitlines()]
    sessions = [re.search(r"session=(\S+)", one["message"])[1] for one in lines if one["level"] == "info"]
    assert sessions == ["***/main", "adam/main", "ada-marie/main", "***/main", "李明/main", "****/main"]


@sqlite_only
async def test_deleting_the_other_accounts_does_not_make_the_last_the_owner(site):
    site.configure('[channels.telegram]\ntoken = "1:a"\nallowed_users = [41, 42, "43"]')
    site.configure("[agents.kid]", '[users."*"]\nagent = "kid"')
    for account in ("telegram:41", "telegram:42"):
        await site.json("users", "delete", account)
    users = await site.json("users", "list")
    assert users[-1]["agent"] == "kid"
    assert [(one["name"], one["role"], one["accounts"]) for one in users] == [
        ("owner", "owner", []),
        ("telegram:43", "member", ["telegram:43"]),
    ]


async def test_the_library_keeps_customers_apart_and_erases_one(site):
    model = ScriptedModel(obey)
    async with Runtime(Agent(model, workspace=site.workspace), home=site.home) as runtime:
        for user in ("c-17", "c-18", None):
            turn = await runtime.run(
                do("write_file", path="note", content=f"of{user}"), session="main", key="k", user=user
            )
            assert (turn.user, turn.session, len(model.requests[-1].messages)) == (user or "owner", "main", 3)
        await runtime.reset("main", user="c-18")
        await runtime.run("Hi.", session="main", user="c-18")
        assert len(model.requests[-1].messages) == 1
        await runtime.delete_user("c-17")
    assert (site.workspace / "note").read_text() == "ofNone" and places_holding(site, "c-17") == []
    assert (site.home / "users/c-18/workspace/note").read_text() == "ofc-18"


async def test_a_running_gateway_no_longer_serves_a_deleted_admin(site):
    site.configure('[users.root]\nrole = "admin"\naccounts = ["fake:ann"]')
    async with chatting(site, "bob") as say:
        await say("ann", "Hi.")
        assert "is an account of root" in (await site.cli("users", "delete", "fake:ann")).stderr
        await site.json("users", "delete", "root")
        await say.channel.say("Still here.", user="ann", chat="ann")
        assert await say("bob", "Hi.") == "Echo Hi."
    assert [turn["user"] for turn in await site.json("turns", "list")] == ["fake:bob"]
    site.configure('[users.root]\naccounts = ["fake:ann"]')
    async with chatting(site, "bob") as say:
        assert await say("ann", "Back.") == "Echo Back."


async def test_an_admin_can_delete_themselves_and_the_name_loses_its_rights(site):
    site.configure('[users.root]\nrole = "admin"')
    owner = await site.serve(ScriptedModel(obey))
    await (root := await owner.as_user("root")).run()
    assert (await root.request("DELETE", "/v1/users/root"))[0] == 200 and await owner.listed("/v1/turns") == []
    namesake = await owner.as_user("root")

    async def is_a_member():
        return (await namesake.get("/v1/me"))["role"] == "member"

    await until(is_a_member)
    assert (await namesake.request("GET", "/v1/users"))[0] == 403


def test_the_users_own_table_and_comments_go_and_the_rest_of_the_file_stays(command):
    before, after = "# People\n\n", '# Bo: keep it low\n[users.bo]\naccounts = ["x:1"]\n\n# [cron]\n'
    hers = '# My daughter\n[users."ada"]  # her\n# Her phone\naccounts = [\n  "x:2",\n]\n\nrole = "member"\n\n'
    for table in (hers, '[users]\nada = { role = "member" }\n\n'):
        command.configure(before + table + after)
        assert command("users", "delete", "ada").returncode == 0
        assert (command.home / "config.toml").read_text().replace("[users]\n\n", "") == before + after
