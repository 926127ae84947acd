"""Users' API keys, and what a member's key may choose."""

import asyncio

import aiohttp
import pytest

from tests.people.things import do, obey, seen_by_model, skill
from tests.support.cues import Held
from tests.support.gateway import until
from tests.support.provider import Provider
from tests.support.stores import sqlite_only
from turnkeeper.store import api_keys
from turnkeeper.testing import ScriptedModel

HI = [{"role": "user", "content": "Hi."}]


async def test_a_key_is_shown_once_and_no_file_holds_it(site):
    owner, made = await site.serve(ScriptedModel(obey)), await site.json("keys", "create", "--user", "ada")
    ada = owner.with_key(made["key"])
    assert (await ada.run(f"My key is {made['key']}"))["user"] == "ada"
    assert await site.json("keys", "list") == [{name: made[name] for name in ("id", "user", "created_at")}]
    assert site.files_holding(made["key"]) == []
    assert (await owner.with_key(made["key"][:-1]).request("GET", "/v1/turns"))[0] == 401
    assert made["key"] not in (await site.cli("keys", "revoke", made["key"])).stderr


async def test_a_revoked_key_fails_on_every_node_as_soon_as_the_command_returns(site, monkeypatch):
    monkeypatch.undo()
    with Provider() as provider:
        site.configure(provider.config())
        nodes = [await site.spawn(), await site.serve()]
        made, other = [await nodes[0].post("/v1/keys", {"user": "ada"}) for _ in range(2)]
        for node in nodes:
            await node.with_key(made["key"]).get("/v1/turns")
        assert (await site.cli("keys", "revoke", made["id"])).returncode == 0
        for node in nodes:
            assert (await node.with_key(made["key"]).request("GET", "/v1/turns"))[0] == 401
            assert (await node.with_key(other["key"]).get("/v1/me"))["name"] == "ada"


async def test_revoking_a_key_cuts_off_its_open_stream(site):
    owner = await site.serve(ScriptedModel(held := Held()))
    ada = await owner.as_user("ada")
    events = ada.events(await ada.submit())
    await anext(events)
    await held.reached()
    await owner.request("DELETE", f"/v1/keys/{(await owner.listed('/v1/keys'))[0]['id']}")
    with pytest.raises(aiohttp.ClientError):
        async for _ in events:
            pass


async def test_a_known_key_is_checked_without_the_store(site, monkeypatch):
    monkeypatch.setattr(api_keys, "LEASE_SECONDS", 600)
    reads, holders = [], api_keys.holders
    monkeypatch.setattr(api_keys, "holders", lambda db, digests: reads.append(digests) or holders(db, digests))
    ada = await (await site.serve(ScriptedModel(obey))).as_user("ada")
    for _ in range(20):
        await ada.get("/v1/models")
    assert len(reads) == 1


async def test_session_names_and_idempotency_keys_are_per_user(site):
    owner = await site.serve(model := ScriptedModel(obey))
    callers = {"owner": owner, "ada": await owner.as_user("ada"), "Ada": await owner.as_user("Ada")}
    turns = {}
    for name, client in callers.items():
        turns[name] = await client.run(f"I am {name}.", session="main", key="k")
        assert (turns[name]["user"], turns[name]["session"], len(model.requests[-1].messages)) == (name, "main", 1)
    for name, client in callers.items():
        assert await client.submit(f"I am {name}.", session="main", key="k") == turns[name]
        assert await owner.submit(f"I am {name}.", session="main", key="k", user=name) == turns[name]
        for messages in (
            await client.listed("/v1/sessions/main/messages"),
            await owner.listed(f"/v1/sessions/main/messages?user={name}"),
        ):
            assert {message["turn"] for message in messages} == {turns[name]["id"]}
    assert sorted((one["user"], one["name"]) for one in await owner.listed("/v1/sessions")) == [
        (name, "main") for name in sorted(callers)
    ]
    assert (await callers["ada"].request("DELETE", "/v1/sessions/main"))[0] == 204
    assert len(await owner.listed("/v1/turns")) == 2 and await site.json("turns", "list", "--user", "ada") == []


async def test_a_retry_without_a_key_is_never_matched_to_anothers_turn(site):
    owner = await site.serve(ScriptedModel(held := Held(obey)))
    ada, bo = await owner.as_user("ada"), await owner.as_user("bo")
    first = asyncio.create_task(ada.post("/v1/chat/completions", {"messages": HI}))
    await held.reached()
    retry = asyncio.create_task(bo.post("/v1/chat/completions", {"messages": HI}, {"x-stainless-retry-count": "1"}))
    await held.reached()
    held.release()
    assert [(await one)["turn"]["user"] for one in (first, retry)] == ["ada", "bo"]


async def test_an_admin_acts_for_a_user_on_every_route_and_a_member_cannot(site):
    site.configure('[users.root]\nrole = "admin"')
    owner = await site.serve(ScriptedModel(obey))
    root, ada = await owner.as_user("root"), await owner.as_user("ada")
    for path, body in {
        "/v1/turns": {"input": "Hi."},
        "/v1/chat/completions": {"messages": HI},
        "/v1/responses": {"input": "Hi."},
        "/v1/jobs": {"prompt": "Hi.", "schedule": "@yearly"},
        "/v1/tasks": {"title": "Hi.", "triage": True},
    }.items():
        for admin in (owner, root):
            made = await admin.post(path, body | {"user": "c-17"})
            assert made.get("turn", made)["user"] == "c-17"
        assert (await ada.request("POST", path, body | {"user": "c-17"}))[0] == 403
        for wrong in ("", "#group", " padded", "a\nb", "x" * 300):
            status, reply = await owner.request("POST", path, body | {"user": wrong})
            assert status == 400 and "cannot be a user's name" in reply["error"]["message"]
    assert (await owner.post("/v1/responses", {"input": "Hi.", "safety_identifier": "c-9"}))["turn"]["user"] == "c-9"
    assert len(await root.listed("/v1/turns")) == 7 and await ada.listed("/v1/turns") == []
    for path in ("/metrics", "/v1/overview", "/v1/users", "/v1/pairings"):
        assert [(await one.request("GET", path))[0] for one in (root, ada)] == [200, 403]
    for caller, path, body in ((root, "/v1/console/tickets", None), (ada, "/v1/keys", {"user": "ada"})):
        assert (await caller.request("POST", path, body))[0] == 403


async def test_the_owner_who_writes_in_a_members_session_brings_no_memory_of_their_own(site):
    site.write("memories/USER.md", "The owner's secret.")
    owner = await site.serve(model := ScriptedModel(obey))
    first = await (await owner.as_user("ada")).run("Hi.")
    reply = await owner.post("/v1/responses", {"input": "And?", "previous_response_id": f"resp_{first['id']}"})
    turns = [reply["turn"], await owner.run("More.", session=first["session"])]
    assert {(turn["user"], turn["session"]) for turn in turns} == {("ada", first["session"])}
    assert len(model.requests[-1].messages) == 5 and "secret" not in seen_by_model(model.requests[-1])


async def test_a_member_chooses_no_profile_model_workspace_target_or_higher_limit(site, receiver):
    site.configure(
        '[agents.family]\ninstructions = "Be gentle."\nmax_steps = 5',
        "[agents.ops]",
        '[users.ada]\nagent = "family"\ntimezone = "Asia/Kathmandu"',
    )
    owner = await site.serve(model := ScriptedModel(obey))
    ada = await owner.as_user("ada")
    await ada.run("Hi.")
    assert "Be gentle." in model.requests[-1].system and "Kathmandu" in model.requests[-1].messages[-1].sent
    assert [one["id"] for one in await ada.listed("/v1/models")] == ["turnkeeper", "family"]
    new_job = {"prompt": "P", "schedule": "@yearly"}
    job, task = (
        await ada.post("/v1/jobs", new_job | {"max_steps": 3}),
        await ada.post("/v1/tasks", {"title": "T", "triage": True}),
    )
    assert (job["agent"], job["timezone"], task["assignee"]) == ("family", "Asia/Kathmandu", "family")
    (own := site.home / "users/ada/workspace/link").symlink_to(site.workspace)
    out, elsewhere = (
        {"deliver": ["webhook:out"]},
        [{"workspace": str(one)} for one in (site.workspace, own, own.parent / "../..")],
    )
    for method, path, body, choices in [
        ("POST", "/v1/turns", {"input": "x"}, [{"agent": "ops"}, out]),
        ("POST", "/v1/chat/completions", {"messages": HI}, [{"model": "ops"}]),
        ("POST", "/v1/jobs", new_job, [{"agent": "ops"}, {"model": "m"}, {"max_steps": 6}, out, *elsewhere]),
        ("PATCH", f"/v1/jobs/{job['id']}", {}, [{"agent": "ops"}, {"model": "m"}, {"max_steps": 6}, out, *elsewhere]),
        ("POST", "/v1/tasks", {"title": "T"}, [{"assignee": "ops"}, out, *elsewhere]),
        ("PATCH", f"/v1/tasks/{task['id']}", {}, [{"assignee": "ops"}, out]),
    ]:
        for choice in choices:
            assert (await ada.request(method, path, body | choice))[0] == 403, (path, choice)
    assert (await ada.request("PATCH", f"/v1/jobs/{job['id']}", {"agent": None}))[1]["agent"] == "family"
    # What an admin has chosen for her stays when she changes something else.
    await owner.request("PATCH", f"/v1/jobs/{job['id']}", {"agent": "ops"} | out)
    _, changed = await ada.request("PATCH", f"/v1/jobs/{job['id']}", {"name": "Mine"})
    assert (changed["name"], changed["agent"], changed["deliver"]) == ("Mine", "ops", ["webhook:out"])
    # But she cannot put her own words under it.
    await owner.request("PATCH", f"/v1/tasks/{task['id']}", {"assignee": "ops"})
    for method, path, body in [
        ("PATCH", f"/v1/jobs/{job['id']}", {"prompt": "Mine."}),
        ("PATCH", f"/v1/tasks/{task['id']}", {"body": "Mine."}),
        ("POST", f"/v1/tasks/{task['id']}/comments", {"text": "Mine."}),
    ]:
        assert (await ada.request(method, path, body))[0] == 403


async def test_a_members_steer_joins_only_a_turn_with_her_own_profile(site):
    site.configure("[agents.ops]")
    owner = await site.serve(ScriptedModel(held := Held(obey)))
    ada, steers = await owner.as_user("ada"), []
    for session, agent in (("usual", None), ("powerful", "ops")):
        await owner.submit(do("skill_view"), session=session, user="ada", agent=agent)
        await held.reached()
        steers.append(await ada.submit("Mine.", session=session, busy="steer"))
    held.release()
    assert [(await ada.ended(one))["reason"] for one in steers] == ["steered", "answered"]


async def test_one_member_cannot_take_all_streams_and_can_revoke_her_own_key(site):
    site.configure("[server]\nmax_streams = 10")
    owner = await site.serve(ScriptedModel(Held()))
    ada = await owner.as_user("ada")
    await anext(events := ada.events(turn := await ada.submit()))
    statuses = [(await one.request("GET", f"/v1/turns/{turn['id']}?wait=0.01"))[0] for one in (ada, owner)]
    await events.aclose()
    assert statuses == [429, 200]
    assert (await ada.request("DELETE", f"/v1/keys/{(await ada.listed('/v1/keys'))[0]['id']}"))[0] == 204


async def test_a_run_is_repeated_by_its_key_for_its_caller_alone(site):
    owner = await site.serve(ScriptedModel(obey))
    ada, key = await owner.as_user("ada"), {"Idempotency-Key": "k"}
    path = f"/v1/jobs/{(await ada.post('/v1/jobs', {'prompt': 'P', 'schedule': '@yearly'}))['id']}"
    runs = [(await one.post(f"{path}/run", None, key))["id"] for one in (ada, owner)]
    await ada.request("DELETE", path)
    assert [(await one.post(f"{path}/run", None, key))["id"] for one in (ada, owner)] == runs and len(set(runs)) == 2


async def test_a_members_job_and_task_run_with_her_memory_and_in_her_workspace(site):
    site.write("memories/USER.md", "The owner's secret.")
    site.write("users/ada/memories/USER.md", "Ada likes tea.")
    site.write("users/ada/skills/brew/SKILL.md", skill("brew", "Warm the pot."))
    owner = await site.serve(model := ScriptedModel(obey))
    ada, write = await owner.as_user("ada"), do("write_file", path="made", content="Text.")
    job = await ada.post("/v1/jobs", {"prompt": write, "schedule": "@yearly", "skills": ["brew"]})
    assert (await ada.ended(await ada.post(f"/v1/jobs/{job['id']}/run")))["user"] == "ada"
    task = await ada.post("/v1/tasks", {"title": write})
    await until(lambda: ada.listed("/v1/tasks?state=done"))
    workspace = site.home / "users/ada/workspace"
    assert (workspace / "made").exists() and (workspace / "tasks" / task["id"] / "made").exists()
    assert all("likes tea" in one.system and "secret" not in one.system for one in model.requests)
    assert "Follow the skill" in model.requests[0].system
    assert (await owner.request("POST", "/v1/tasks", {"title": "T", "parents": [task["id"]]}))[0] == 400


@sqlite_only
async def test_a_member_reads_the_homes_skills_and_saves_her_own(site):
    site.write("skills/shared/SKILL.md", skill("shared", "For all."))
    owner = await site.serve(model := ScriptedModel(obey))

    async def result(user, tool, **arguments):
        return (await owner.run(do(tool, **arguments), user=user))["answer"]["text"]

    assert "For all." in await result("ada", "skill_view", name="shared")
    for action in ("edit", "delete"):
        assert "only an admin" in await result(
            "ada", "skill_manage", action=action, name="shared", content=skill("shared", "Mine.")
        )
    assert "Saved" in await result(
        "ada", "skill_manage", action="create", name="hers", content=skill("hers", "Private.")
    )
    assert "Private." in await result("ada", "skill_view", name="hers") and "- hers:" in model.requests[-1].system
    for other in ("bo", "owner"):
        assert "no skill named" in await result(other, "skill_view", name="hers")
        assert "Private" not in model.requests[-1].system and "For all." in model.requests[-1].system


@sqlite_only
async def test_a_link_in_a_members_workspace_does_not_bring_the_owners_memory_into_her_prompt(site):
    site.write("memories/USER.md", "The owner's secret.")
    site.write("users/ada/workspace/notes.md", "Use tabs.")
    owner, link = await site.serve(model := ScriptedModel(obey)), site.home / "users/ada/workspace/AGENTS.md"
    for target, is_read in ((site.home / "memories/USER.md", False), (link.with_name("notes.md"), True)):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        await owner.run(user="ada")
        assert (target.read_text() in model.requests[-1].system) == is_read


@sqlite_only
@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('[users.ada]\naccounts = ["42"]', "Write CHANNEL:ID"),
        ('[users.ada]\naccounts = ["telegram:4"]\n[users.bo]\naccounts = ["telegram:4"]', "also in [users.ada]"),
        ('[users.ada]\ntimezone = "Europe/Olso"', 'Did you mean "Europe/Oslo"'),
        ('[users.ada]\nagent = "famly"', "names no profile"),
        ('[users.owner]\nrole = "member"', "cannot be a member"),
        ('[users."*"]\nrole = "admin"', "cannot make admins"),
    ],
)
async def test_a_wrong_table_is_named(site, table, problem):
    site.configure(table)
    done = await site.cli("users", "list")
    assert done.returncode == 2 and problem in done.stderr and "[users." in done.stderr
