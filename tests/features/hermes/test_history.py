import json
import subprocess
import time

import pytest

from tests.features.hermes.homes import FAMILY, MARCH, asks, result
from tests.support.provider import call, say

DAY = 86_400
SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] They chose oak.\n\n--- END OF CONTEXT SUMMARY — go on ---"


@pytest.fixture(autouse=True)
def configured(command, provider, store_table):
    command.configure(provider.config(), store_table)


def inputs(command, *flags):
    return [turn["input"] for turn in reversed(command.json("turns", "list", *flags))]


def checksums(folder):
    """Another process reads the files, since closing one here would drop SQLite's locks on it."""
    return subprocess.run("cksum *", shell=True, cwd=folder, capture_output=True, check=True).stdout


def test_an_untidy_session_can_be_resumed_and_a_second_import_adds_only_what_is_new(command, hermes, provider):
    secret, parts = "a-password-of-hermes", [{"type": "text", "text": "Look."}, {"type": "image_url"}]
    hermes.write("config.yaml", {"model": {"provider": "custom", "base_url": "http://h", "api_key": secret}})
    untidy = [asks("a", "b", arguments="[1"), result("b", ""), result("stray", "Lost."), asks("a"), result("a", secret)]
    untidy += [{"role": "assistant", "content": text} for text in ("One.", "Two.")]
    rewound = {"role": "user", "content": "Taken back.", "active": 0}
    picture = {"role": "user", "content": "\0json:" + json.dumps(parts)}
    hermes.session("s", "Begin.", *untidy, rewound, picture, asks("c"), title="Shed plans")
    before = checksums(hermes.path)
    assert "2 turns" in hermes.imported()["owner"]["why"] and checksums(hermes.path) == before
    hermes.say("s", result("c", "Seen."), "A shed.", "Thanks.", "Welcome.", at=MARCH + 60)
    assert "2 turns" in hermes.imported()["owner"]["why"]

    provider.script(say("Yes."))
    assert command("run", "Still there?", "--session", "Shed plans").stdout == "Yes.\n"
    assert provider.requests[0].results == ["Hermes recorded no result of this call.", "(no output)", secret, "Seen."]
    turns = command.json("turns", "list")[::-1]
    assert [turn["answer"]["text"] for turn in turns] == ["One.\n\nTwo.", "A shed.", "Welcome.", "Yes."]
    assert turns[0]["created_at"] == "2024-03-09T16:00:00.000Z"
    assert secret not in command("turns", "show", turns[0]["id"], "--json").stdout
    assert hermes.imported()["owner"]["outcome"] == "kept ours" and command("doctor").returncode == 0


def test_a_compacted_conversation_has_each_turn_once_and_resumes_from_its_summary(command, hermes, provider):
    hermes.session("a", "First.", "1", "Second.", "2", "Third.", "3", end_reason="compression")
    merged = {"role": "user", "content": f"{SUMMARY}\n\nThird."}
    hermes.session("b", "First.", "1", merged, "3", "Fourth.", "4", parent_session_id="a", at=MARCH + 60)
    hermes.imported()
    assert inputs(command) == ["First.", "Second.", "Third.", "Fourth."]
    command("run", "Go on.", "--session", "hermes-a")
    sent = json.dumps(provider.requests[0].messages)
    assert "They chose oak." in sent and "Third." in sent and "Second." not in sent


def test_everybody_finds_their_own_conversations_and_nobody_elses(command, hermes, provider):
    hermes.write(".env", FAMILY)
    hermes.jobs(hers={"origin": {"platform": "telegram", "chat_id": "43"}})
    sessions = {
        "terminal": {},
        "mine": {"source": "telegram", "user_id": "42", "chat_id": "42"},
        "hers": {"source": "telegram", "user_id": "43"},
        "child": {"source": "subagent", "parent_session_id": "hers"},
        "cron_hers_20240309_160000": {"source": "cron"},
        "cron_gone_20240309_160000": {"source": "cron"},
        "group": {"source": "telegram", "user_id": "43", "chat_id": "-5", "chat_type": "group"},
        "stranger": {"source": "whatsapp", "user_id": "9"},
        "nameless": {"source": "discord"},
    }
    for name, columns in sessions.items():
        hermes.session(name, f"Parsnips {name}", "Noted.", **columns)
    hermes.imported()
    provider.script(*[call("session_search", query="parsnips"), say("Done.")] * 2)
    for user, own in (
        ("owner", {"terminal", "mine"}),
        ("telegram:43", {"hers", "child", "cron_hers_20240309_160000", "group"}),
    ):
        command("run", "Search.", "--user", user)
        assert {name for name in sessions if f"Parsnips {name}\n" in provider.requests[-1].results[0]} == own


def test_work_belongs_to_whoever_asked_for_it_on_any_platform(command, hermes):
    hermes.jobs(far={"origin": {"platform": "pigeon", "chat_id": "loft", "user_id": "9"}})
    hermes.session("hers", "Buy a gift.", source="telegram", user_id="43")
    hermes.session("worker", "work kanban task gift", "Bought.")
    for task, session in {"gift": "hers", "wrapping": "worker", "untraced": "pruned", "mine": None}.items():
        hermes.insert("tasks", id=task, title=task, status="ready", created_at=MARCH, session_id=session)
    hermes.insert("kanban_notify_subs", task_id="mine", platform="tui", chat_id="20240309_160000_abcdef")
    hermes.imported()
    users = {task["title"]: task["user"] for task in command.json("board", "list")}
    assert users == {"gift": "telegram:43", "wrapping": "telegram:43", "untraced": "hermes:unknown", "mine": "owner"}
    turns = {(turn["user"], turn["origin"]) for turn in command.json("turns", "list")}
    assert turns == {("telegram:43", "hermes"), ("telegram:43", "hermes-work")}
    assert command.json("cron", "list")[0]["group"] == "pigeon:loft"


def test_what_was_deleted_here_stays_deleted(command, hermes):
    hermes.write(".env", FAMILY)
    hermes.jobs(hers={"origin": {"platform": "telegram", "chat_id": "43"}})
    hermes.session("mine", "Regretted.", "Noted.", title="Regrets")
    hermes.session("hers", "Private.", "Noted.", source="telegram", user_id="43")
    hermes.insert("tasks", id="gift", title="gift", status="ready", session_id="hers")
    hermes.imported()
    assert command("users", "delete", "telegram:43", "--yes").returncode == 0
    assert command("sessions", "delete", "Regrets", "--yes").returncode == 0
    hermes.say("mine", "Since.", "Noted.", at=MARCH + 60)
    left = {name for name, line in hermes.imported().items() if "stays deleted" in line["why"]}
    assert left == {"hers", "2 deleted turns", "1 deleted task of board default"}
    assert inputs(command) == ["Since."] and command.json("cron", "list") == command.json("board", "list") == []
    assert "Regrets" not in str(command.json("sessions", "list"))


def test_a_boards_line_counts_the_tasks_as_they_are_here(command, hermes):
    hermes.write(".env", FAMILY)
    hermes.session("hers", "Private.", "Noted.", source="telegram", user_id="43")
    hermes.insert("tasks", id="gift", title="gift", status="ready", session_id="hers")
    hermes.insert("tasks", id="freed", title="freed", status="ready")
    hermes.imported()
    assert command("users", "delete", "telegram:43", "--yes").returncode == 0
    assert command("board", "unblock", command.json("board", "list")[0]["id"]).returncode == 0
    hermes.insert("tasks", id="new", title="new", status="ready")
    why = hermes.imported()["board default"]["why"]
    assert why == "2 tasks: 1 new, 0 brought up to date. Held until you run `turnkeeper board unblock ID`: 1."


@pytest.mark.parametrize("turns_since", [0, 200])
def test_a_later_summary_does_not_bring_a_deleted_session_back(command, hermes, provider, turns_since):
    hermes.session("a", "Oak or ash?", "Oak.", end_reason="compression")
    hermes.imported()
    assert command("sessions", "delete", "hermes-a", "--yes").returncode == 0
    hermes.say("a", *map(str, range(2 * turns_since)))
    merged = {"role": "user", "content": f"{SUMMARY}\n\nSince."}
    hermes.session("b", merged, "Noted.", parent_session_id="a", at=MARCH + 600)
    assert "1 deleted turn" in hermes.imported()
    command("run", "Go on.", "--session", "hermes-a")
    sent = json.dumps(provider.requests[0].messages)
    assert "Since." in sent and "They chose oak." not in sent


def test_a_deleted_session_stays_deleted_once_it_is_older_than_keep_days(command, hermes, provider, store_table):
    hermes.session("a", "Oak or ash?", "Oak.", end_reason="compression", title="Regrets")
    hermes.imported()
    assert command("sessions", "delete", "Regrets", "--yes").returncode == 0
    command.configure(provider.config(), store_table or "[store]", "keep_days = 30")
    merged = {"role": "user", "content": f"{SUMMARY}\n\nSince."}
    hermes.session("b", merged, "Noted.", parent_session_id="a", at=time.time() - DAY)
    hermes.imported()
    command("run", "Go on.", "--session", "hermes-a")
    sent = json.dumps(provider.requests[0].messages)
    assert "Since." in sent and "They chose oak." not in sent


def test_a_search_by_date_finds_turns_that_were_imported_out_of_order(command, hermes, provider):
    hermes.session("long", "Old quince.", "Yes.", at=MARCH - 9 * DAY)
    hermes.say("long", "New quince.", "Yes.", at=MARCH + 9 * DAY)
    hermes.session("between", *["Filler.", "Yes."] * 101)
    hermes.imported()
    provider.script(call("session_search", query="quince", since="2024-03-15"), call("session_search"), say("Done."))
    command("run", "Search.")
    found, recent = provider.requests[-1].results
    assert "New quince" in found and "Old quince" not in found and recent.index("New quince") < recent.index("Filler")


def test_what_retention_would_delete_at_once_is_named_and_left_out(command, hermes, store_table):
    command.configure(store_table or "[store]", "keep_days = 30")
    hermes.session("old", "Old.", "Yes.")
    hermes.session("new", "New.", "Yes.", at=time.time() - DAY)
    assert "keep_days" in hermes.imported()["1 old turn"]["why"] and inputs(command) == ["New."]


def test_tasks_are_held_with_their_links_and_later_comments(command, hermes):
    for name, status in {"child": "ready", "parent": "running", "over": "done"}.items():
        hermes.insert("tasks", id=name, title=name, status=status, created_at=MARCH, result=f"{name} result")
    hermes.insert("task_links", parent_id="parent", child_id="child")
    hermes.insert("task_comments", task_id="child", author="ada", body="Soon.", created_at=MARCH)
    hermes.imported()
    hermes.insert("task_comments", task_id="child", body="Hurry.", created_at=MARCH)
    assert [hermes.imported()["board default"]["outcome"] for _ in range(2)] == ["moved", "kept ours"]
    tasks = {task["title"]: task for task in command.json("board", "list")}
    assert {name: task["state"] for name, task in tasks.items()} == {
        "child": "blocked",
        "parent": "blocked",
        "over": "done",
    }
    assert tasks["child"]["parents"] == [tasks["parent"]["id"]] and tasks["over"]["result"] == "over result"
    assert [(one["author"], one["text"]) for one in tasks["child"]["comments"]] == [
        ("ada", "Soon."),
        ("hermes", "Hurry."),
    ]
    assert command.json("board", "unblock", tasks["child"]["id"])["state"] == "todo"
