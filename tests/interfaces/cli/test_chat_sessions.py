"""Coming back to a chat: --continue, the picker, the status line and the input history."""

import asyncio
import re
import signal

import pytest

from tests.support.command import UNGUARDED, eventually
from tests.support.provider import KEY, call, never, say
from turnkeeper.interfaces.cli.chat.history import FILE, InputHistory
from turnkeeper.interfaces.cli.chat.status import Status
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import Cost
from turnkeeper.store.submission import Submission


def said(request):
    return [re.sub(r"\[Sent .*\n", "", one["content"]) for one in request.messages if one["role"] == "user"]


async def sent(service, text, session):
    turn = (await service.submit(Submission(text=text, session=session))).turn
    await service.wait(turn)
    return turn


def test_continue_takes_the_latest_conversation_of_this_folder_with_its_model(command, provider):
    provider.script(lambda request: say(f"On {request.prompt}"))
    refused = command.chat("lost", flags=["-c"])
    assert refused.returncode == 2 and "no conversation to continue" in refused.stderr and not provider.requests
    command.chat("older")
    command.chat("/model big", "here")
    here, command.workspace = command.workspace, command.workspace.parent / "other"
    command.workspace.mkdir()
    command.chat("elsewhere")
    command.workspace = here
    done = command.chat("more", flags=["--continue"])
    assert done.stdout == "On more\n" and "> here\nOn here" in done.stderr
    assert command("run", "-c", "last").returncode == 0
    assert said(provider.requests[-1]) == ["here", "more", "last"] and provider.requests[-1].body["model"] == "big"
    assert command("run", "-c", "--session", "s", "x").returncode == command("chat", "-c", "-r").returncode == 2


def test_a_conversation_from_before_new_is_not_continued_but_can_be_resumed(command, provider):
    command.chat("Plan the trip", "by train", "/new")
    assert "ended with /new" in command.chat("Fix the boiler", flags=["-c"]).stderr
    assert said(provider.requests[-1]) == ["Fix the boiler"]
    done = command.chat("nothing like it", "7", "2", "and back", "/sessions", "/resume BOILER", "now", flags=["-r"])
    titles = re.findall(r"\d\. (.*?) +just now +\S*workspace", done.stdout)
    assert titles == ["Fix the boiler", "Plan the trip", "Plan the trip", "Fix the boiler"]
    assert done.stderr.count("No conversation matches") == 2
    trip, boiler = map(said, provider.requests[-2:])
    assert (trip, boiler) == (["Plan the trip", "by train", "and back"], ["Fix the boiler", "now"])


def test_an_older_conversation_goes_on_with_its_plan_and_disturbs_no_other(command, provider):
    provider.script(call("todo", todos=[{"id": "1", "content": "Pack", "status": "pending"}]), say("Yes."))
    command.chat("hi", "planned", "/new", "hi", "second", "/new", "hi", "third", flags=["--session", "s"])
    provider.script(call("todo"), say("Yes."))
    done = command.chat("/resume 3", "again", "/status", "/resume")
    assert said(provider.requests[-1]) == ["hi", "planned", "again"] and "Pack" in provider.requests[-1].results[-1]
    assert "0/1 done" in done.stdout and len(re.findall(r"hi +just now", done.stdout)) == 3
    command.chat("/resume 3", "/new")
    command("run", "--session", "s", "still")
    assert said(provider.requests[-1]) == ["hi", "third", "still"]


@pytest.mark.parametrize("name", ["chat", "run"])
def test_continue_never_takes_what_its_session_has_since_said_in_another_folder(command, provider, name):
    command("run", "--session", "s", "here")
    here, command.workspace = command.workspace, command.workspace.parent
    left = command.chat("/new", "/model big", "elsewhere", flags=["--session", "s"])
    assert "Come back with: turnkeeper chat --session s --model big\n" in left.stderr
    command.workspace = here
    command(name, "-c", input="more\n")
    assert said(provider.requests[-1]) == ["here", "more"]


async def test_only_a_persons_own_terminal_and_imported_conversations_are_offered(site):
    engine = (await site.serve(ScriptedModel("Yes."))).gateway.engine
    owner = Service(engine, Principal("cli"))
    ada = owner.acting_for("ada")
    for origin in ("hermes", "api", "cron"):
        await sent(Service(engine, Principal(origin)), f"From {origin}", origin)
    await sent(owner, "Into a program's session", "api")
    await sent(owner, "Mine", "main")
    await sent(ada, "Hers", "main")
    assert [(one.title, one.is_imported) async for one in owner.past_conversations()] == [
        ("Mine", False),
        ("From hermes", True),
    ]
    assert [(one.title, one.session) async for one in ada.past_conversations()] == [("Hers", "main")]
    assert await ada.last_started("main") != await owner.last_started("main")
    assert (await owner.cost("main"), await owner.cost("absent")) == (Cost(None, 1), None)


def test_status_has_the_providers_count_and_never_calls_an_unknown_cost_zero(command, provider):
    provider.script(say("Hi.", tokens=(49_990, 10)))
    unpriced = re.sub(r".*_price.*\n", "", provider.config()) + "context_window = 200000\n"
    command.configure(unpriced, UNGUARDED)
    assert re.search(r"cost +unknown", command.chat("a", "/status").stdout)
    command.configure(unpriced, "input_price = 10\noutput_price = 10\n", UNGUARDED)
    before, after, emptied = command.chat("/status", "b", "/status", "/new", "/status", flags=["-c"]).stdout.split(
        "session "
    )[1:]
    assert "50,000 of 200,000 tokens (25%)\n" in before and "at least $0.5000" in after
    assert re.search(r" \d,\d{3} of 200,000 tokens \(\d%\), by estimate", emptied)


def test_the_status_line_fits_any_width_and_keeps_its_figures_longest():
    status = Status("vendor/a-model-with-a-long-name", 50_000, False, 200_000, Cost(1.5, 0))
    assert status.line(80) == "vendor/a-model-with-a-long-name · 50k/200k tokens (25%) · $1.50"
    assert status.line(24) == "a-model-w… · 25% · $1.50"
    assert all(len(status.line(width)) <= width for width in range(1, 80))


async def test_input_history_is_private_holds_no_secret_and_goes_with_its_session(site, provider):
    site.configure(provider.config())
    engine = (await site.serve(ScriptedModel("Yes."))).gateway.engine
    service, scanner, home = Service(engine, Principal("cli")), engine.vault.scanner, engine.home.path
    chats = {session: InputHistory(home, service) for session in ("kept", "doomed")}
    for session, history in chats.items():
        for line in (f"hello {session}", f"my key is {KEY}", f" !{session} is no command"):
            history.add_message(line, await sent(service, line.strip(), session))
        for line in (f"!ls {session}", f"!curl -u {KEY}", "!DB_PASSWORD=hunter2 make"):
            history.add_command(line, scanner)
    await asyncio.gather(*(history.save(session) for session, history in chats.items()))
    assert len(await InputHistory(home, service).lines(scanner)) == 6
    assert await InputHistory(home, service.acting_for("ada")).lines(scanner) == []
    await service.delete_session("doomed", engine.feature_rows())
    assert await InputHistory(home, service).lines(scanner) == ["hello kept", " !kept is no command", "!ls kept"]
    assert not re.search(f"doomed|hunter2|{KEY}", (home / FILE).read_text())
    assert (home / FILE).stat().st_mode & 0o777 == 0o600


@pytest.mark.real_server
def test_on_a_terminal_continue_finishes_an_open_turn_and_the_picker_and_history_reach_back(command, provider):
    provider.script(say("Nine o'clock."), never(), say("Mended.", tokens=(63_990, 10)), say("Again."))
    command("run", "When is the ferry?")
    first = command.terminal("chat")
    first.expect(">")
    first.type("!!echo recalled\rMend the boiler\r")
    provider.wait_for(2)
    first.process.send_signal(signal.SIGHUP)
    assert first.exit_status() == 129
    second = command.terminal("chat", "-c")
    second.expect("Mended.")
    eventually(lambda: command.json("turns", "list")[0]["reason"])  # Until the turn has ended, /resume would refuse.
    for shown, keys in [
        ("64k/128k tokens (50%)", "/resume\r"),
        ("1 of 2", "FERRY\r"),
        ("Nine o'clock.", "\x12boiler\r\r"),
        ("Again.", "\x04"),
    ]:
        second.expect(shown)
        second.type(keys)
    assert second.exit_status() == 0 and said(provider.requests[-1]) == ["When is the ferry?", "Mend the boiler"]
    assert "echo recalled" in (command.home / FILE).read_text()
    command("sessions", "delete", command.json("sessions", "list")[1]["name"], "--yes")
    assert "echo recalled" not in (command.home / FILE).read_text()
