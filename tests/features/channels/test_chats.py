"""What every platform shares, on the fake one."""

import contextlib
import logging
import re

import aiohttp
import pytest
from aiohttp.test_utils import RawTestServer

from tests.features.channels.samples import PNG
from tests.support.cues import Held, echo, said
from tests.support.gateway import until
from turnkeeper import Agent, Reason
from turnkeeper.core.endings import MEANINGS
from turnkeeper.store.blobs import rows
from turnkeeper.testing import FakeChannel, ScriptedModel, call, fail


@pytest.fixture
async def chat_with(site):
    site.configure('[users.owner]\naccounts = ["fake:ann"]')
    async with contextlib.AsyncExitStack() as stack:

        async def open_chat(*lines, **options):
            model = ScriptedModel(*lines)
            chat = await stack.enter_async_context(
                FakeChannel(Agent(model), home=site.home, users=("ann", "bob"), **options)
            )
            chat.requests = model.requests
            return chat

        yield open_chat


async def turns(site):
    """Oldest first."""
    return (await site.json("turns", "list"))[::-1]


async def test_only_allowed_users_are_served_and_a_repeat_is_one_turn(site, chat_with, caplog):
    chat = await chat_with(echo)
    await chat.say("Let me in.", user="eve")
    for text, identity in (("One.", "1"), ("One.", "1"), ("/queue Two.", "2")):
        await chat.say(text, identity=identity)
    await until(lambda: "Echo Two." in chat.shown)
    assert [text for text in chat.shown if text != "Queued."] == ["Echo One.", "Echo Two."] and "eve" in caplog.text
    assert {(turn["origin"], turn["session"]) for turn in await turns(site)} == {("fake", "fake:chat")}


async def test_a_sender_interrupts_only_their_own_turn_and_the_superseded_one_says_nothing(site, chat_with):
    chat = await chat_with(held := Held(echo))
    for text in ("Monday.", "Tuesday."):
        await chat.say(text)
        await held.reached()
    await chat.say("Mine.", user="bob")
    await chat.say("/status")
    assert "running, with 1 message queued" in await chat.reply()
    held.release()
    assert [await chat.reply(), await chat.reply()] == ["Echo Tuesday.", "Echo Mine."]


async def test_stop_ends_what_was_said_so_far_and_not_the_next_message(site, chat_with):
    chat = await chat_with(held := Held(), echo, busy="queue")
    await chat.say("Wipe it.")
    await held.reached()
    for text in ("And this.", "/STOP", "Time?"):
        await chat.say(text)
    await until(lambda: "Echo Time?" in chat.shown)
    assert [turn["reason"] for turn in await turns(site)] == ["user_stop", "cancelled", "answered"]
    assert len(chat.shown) == 3


async def test_only_the_sender_approves_and_sees_the_command_as_it_is(site, chat_with):
    site.configure('[tools]\napprovals = "always"')
    chat = await chat_with(call("terminal", command="echo ran >> marks # ``` \u202e"), "Deployed.")
    await chat.say("Deploy.")
    assert re.search(r"````\n(#.*\n)*echo ran >> marks # ``` \\u202e\n````", await chat.reply())
    await chat.say("/approve", user="bob")
    assert "Only the person" in await chat.reply()
    await chat.press("Approve")
    assert [await chat.reply(), await chat.reply()] == ["Approved.", "Deployed."]
    await chat.press("Approve")
    assert "no longer pending" in await chat.reply() and (site.workspace / "marks").read_text() == "ran\n"


async def test_a_question_is_answered_by_its_senders_text_or_a_button(chat_with):
    question = call("clarify", question="Which?", choices=["Oslo", "Bergen"])
    chat = await chat_with(question, question, lambda request: " ".join(said(request)[2::2]), echo)
    await chat.say("Rain?")
    await chat.reply()
    await chat.say("Not me.", user="bob")
    await chat.say("Tromsø")
    await chat.reply()
    await chat.press("Bergen")
    assert [await chat.reply() for _ in range(3)] == ["You chose: Bergen", "Tromsø Bergen", "Echo Not me."]


async def test_a_limited_turn_gives_its_answer_with_the_notice_and_a_failed_one_its_notice(site, chat_with):
    site.configure("[agent]\nmax_steps = 1")
    chat = await chat_with(call("read_file", path="a"), "So far.", fail("auth"))
    await chat.say("Work.")
    assert (await chat.reply()).startswith("So far.\n\nStopped at the limit of 1 step.")
    await chat.say("/retry")
    assert await chat.reply() == MEANINGS[Reason.PROVIDER_AUTH].notice and said(chat.requests[-1])[-1] == "Work."


async def test_commands_answer_and_a_path_is_no_command(chat_with):
    chat = await chat_with(lambda request: " ".join(said(request)))
    expected = {
        "/etc/hosts is what?": "/etc/hosts is what?",
        "/usage": "Last turn: 1 model call",
        "/reset": "afresh",
        "/steer Hi.": "Hi.",
        "/steer": "/steer TEXT",
        "/stpo": "Did you mean /stop?",
        "/stop": "Nothing is running.",
        "/deny": "Nothing is waiting",
        "/model": "scripted",
        "/start": "/compress",
    }
    for text, part in expected.items():
        await chat.say(text)
        assert part in await chat.reply()
    assert said(chat.requests[-1]) == ["Hi."]


async def test_compress_summarises_once_before_the_next_answer(chat_with):
    chat = await chat_with(lambda request: "Words. " * 200 if request.may_call else "The gist.")
    for text in ("One.", "Two.", "/compress", "Three.", "Four."):
        await chat.say(text)
        await chat.reply()
    assert [request.may_call for request in chat.requests] == [True, True, False, True, True]


async def test_answers_wait_out_an_outage_and_a_part_in_doubt_is_marked(chat_with, caplog):
    chat = await chat_with("\n\n".join(letter * 1500 for letter in "abc"))
    caplog.set_level(logging.INFO, "turnkeeper")
    chat.go_down()
    await chat.say("Go.")
    await until(lambda: "will be tried again" in caplog.text)
    chat.come_back(losing_receipt_of="bbb")
    assert [(await chat.reply())[:10] for _ in range(4)] == ["a" * 10, "b" * 10, "(This may ", "c" * 10]


async def test_every_file_reaches_the_workspace_and_an_image_the_model_too(site, chat_with):
    chat = await chat_with("Seen.")
    files = {"cat.txt": PNG, "../../.ssh/my key;rm.png": b"text", "torn.png": PNG[:30], "": PNG}
    await chat.say("", files=files)
    await chat.reply()
    saved, message = list((site.workspace / "inbox").iterdir()), chat.requests[0].messages[0]
    names = {re.sub(r"^\w{8}-", "", file.name): file.read_bytes() for file in saved}
    assert names == dict(zip(("cat.txt", "my_key_rm.png", "torn.png", "image.png"), files.values(), strict=True))
    assert all(message.text.count(f"inbox/{file.name}") == 1 for file in saved)
    assert len(message.images) == 2 and "torn.png. It is not shown here, because" in message.text


async def test_a_file_that_is_too_large_is_refused_and_none_leaves_the_workspace(site, chat_with, tmp_path):
    chat = await chat_with(echo)
    await chat.say("Look.", files={"big": bytes(20_000_001)})
    assert "over the limit of 20 MB" in await chat.reply() and not chat.requests
    (site.workspace / "inbox").symlink_to(tmp_path)
    await chat.say("Look.", files={"small": b"x"})
    assert "could not be saved" in await chat.reply() and not list(tmp_path.glob("*small"))


async def test_files_that_answer_a_question_reach_the_workspace_and_the_model(site, chat_with):
    chat = await chat_with(call("clarify", question="Which?"), lambda _: f"{len(list(site.workspace.glob('inbox/*')))}")
    await chat.say("Help.")
    await chat.reply()
    await chat.say("These.", files={"a.csv": b"1,2", "b.png": PNG})
    assert await chat.reply() == "2"
    told = "".join(said(chat.requests[-1]))
    assert "-a.csv" in told and "-b.png" in told and len(chat.requests[-1].messages[-1].images) == 1


async def test_a_message_outlasts_an_outage_of_the_blob_store_or_is_stopped(site, chat_with):
    chat = await chat_with("Got it.")
    (site.home / "blobs").write_text("A file is in the folder's place.")
    await chat.say("Drop this.", files={"a.txt": b"Dropped."}, chat="other", user="bob")
    await chat.say("Keep this.", files={"a.txt": b"Kept."})
    assert all(["I cannot store files at the moment" in await chat.reply() for _ in range(2)])
    await chat.say("/stop", chat="other", user="bob")
    await until(lambda: any("is cancelled" in text for text in chat.shown))
    (site.home / "blobs").unlink()
    await until(lambda: "Got it." in chat.shown)
    assert [file.read_text() for file in site.workspace.glob("inbox/*")] == ["Kept."] and len(chat.requests) == 1


async def test_a_file_that_is_swept_before_its_message_is_admitted_is_fetched_again(site, chat_with, monkeypatch):
    async def find_it_gone(*_):
        monkeypatch.setattr(rows, "keep_for_turn", keep_for_turn)
        return False

    chat, keep_for_turn = await chat_with("Got it."), rows.keep_for_turn
    monkeypatch.setattr(rows, "keep_for_turn", find_it_gone)
    await chat.say("Keep this.", files={"a.txt": b"Kept."})
    assert await chat.reply() == "Got it." and rows.keep_for_turn is keep_for_turn
    assert [file.read_text() for file in site.workspace.glob("inbox/*")] == ["Kept."]


async def test_a_sent_file_follows_the_text(site, chat_with):
    (site.workspace / "a.csv").write_text("1,2")
    chat = await chat_with(call("send_file", path="a.csv", caption="May."), "Here.")
    await chat.say("Send it.")
    assert [await chat.reply(), await chat.reply()] == ["Here.", "[File: a.csv]\nMay."]
    assert chat.sent_files == {"a.csv": b"1,2"}


@pytest.mark.parametrize(
    ("status", "body", "reply"),
    [
        (200, '{"text": " Tuesday. "}', "Echo Tuesday."),
        (200, '{"text": ""}', "no speech"),
        (200, "<p>", "no transcript"),
        (500, "", "HTTP 500"),
    ],
)
async def test_a_voice_note_is_its_transcript_or_its_sender_is_told(site, chat_with, status, body, reply):
    async def transcribe(request):
        form = await request.post()
        assert request.path == "/v1/audio/transcriptions"
        assert (request.query["api-version"], request.headers["Api-Key"]) == ("1", "voice-key")
        assert form["model"] == "m"
        assert form["file"].filename == "note.ogg"
        assert form["file"].file.read() == b"OggS"
        return aiohttp.web.Response(status=status, text=body)

    async with RawTestServer(transcribe, host="127.0.0.1") as server:
        site.configure(
            f'[voice]\nbase_url = "{server.make_url("/v1?api-version=1")}"\napi_key = "voice-key"\nmodel = "m"'
        )
        chat = await chat_with(echo)
        await chat.say("", files={"note.oga": b"OggS"})
        assert reply in await chat.reply()
