"""The date, the persona and what a chat has received reach the model, and what it wrote reaches the person."""

import asyncio
import subprocess
import threading

from tests.support.cues import Held, said
from tests.support.gateway import until
from tests.support.provider import call as real_call
from tests.support.provider import raw, say
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime
from turnkeeper.store.submission import Submission
from turnkeeper.testing import FakeChannel, ScriptedModel, VirtualClock, call


async def test_each_message_carries_its_local_time_and_each_request_extends_the_last(site, provider):
    site.configure(provider.config(), '[cron]\ntimezone = "Asia/Kolkata"')
    provider.script(say("One."), say("Two."))
    client = await site.serve(clock=(clock := VirtualClock()))
    await client.run("First.", session="s")
    clock.advance(12 * 3600)
    assert (await client.run("Second.", session="s"))["input"] == "Second."
    first, second = (request.body["messages"] for request in provider.requests)
    assert first[-1]["content"] == "[Sent Thursday 2026-01-01 14:30 Asia/Kolkata (UTC+05:30)]\nFirst."
    assert second[: len(first)] == first and "Friday 2026-01-02 02:30" in second[-1]["content"]


async def test_a_job_and_its_child_are_told_the_jobs_own_time_and_a_task_the_homes(site, provider):
    site.configure(provider.config(), '[cron]\ntimezone = "UTC"')
    provider.script(real_call("delegate_task", goal="Help."), say("Done."))
    client = await site.serve(clock=VirtualClock())
    job = {"name": "n", "prompt": "Report.", "schedule": "@yearly", "timezone": "Pacific/Auckland"}
    await client.ended(await client.post(f"/v1/jobs/{(await client.post('/v1/jobs', job))['id']}/run"))
    await client.post("/v1/tasks", {"title": "Tidy"})
    await until(lambda: len(provider.requests) == 4)
    stamps = [request.body["messages"][1]["content"].partition("\n")[0] for request in provider.requests]
    assert stamps == ["[Sent Thursday 2026-01-01 22:00 Pacific/Auckland (UTC+13:00)]"] * 3 + [
        "[Sent Thursday 2026-01-01 09:00 UTC]"
    ]


async def test_what_a_job_or_a_task_sent_to_a_chat_is_in_its_history_once(site):
    def reply(request):
        last = said(request)[-1]
        lines = {"Remind me.": call("cronjob", action="create", prompt="Headlines.", schedule="30m", name="news")}
        return (lines | {"Headlines.": "1. Bridge shut. 2. Plums are cheap."}).get(last, "Fine.")

    clock, model = VirtualClock(), ScriptedModel(reply)
    async with FakeChannel(Agent(model), home=site.home, clock=clock) as chat:
        await chat.say("Remind me.")
        await chat.reply()
        clock.advance(1800)
        assert "Plums" in await chat.reply()
        await chat.say("In another chat.", chat="other")
        await chat.reply()
        assert "Plums" not in str(model.requests[-1])
        for text in ("More of the second.", "Thanks."):
            await chat.say(text)
            await chat.reply()
    told = said(model.requests[-1])
    assert "".join(told).count("Plums") == 1 and told[-3].startswith(
        '[The job "news" sent this to the chat on Thursday'
    )


async def test_a_steer_comes_with_what_it_may_answer_and_a_long_report_crowds_out_no_reminder(site):
    jobs = [call("cronjob", action="create", prompt=word, schedule=when) for word, when in (("A", "1h"), ("B", "2h"))]
    lines = {"Set.": jobs, "A": "Shall I renew the domain?", "B": "Report. " * 1100 + "End."}
    held, clock = Held(), VirtualClock()

    async def reply(request):
        last = said(request)[-1]
        return await held(request) if last == "Work." else lines.get(last, "Fine.")

    model = ScriptedModel(reply)
    async with FakeChannel(Agent(model), home=site.home, clock=clock) as chat:
        await chat.say("Set.")
        await chat.reply()
        await chat.say("Work.")
        await held.reached()
        for word in ("renew", "End."):
            clock.advance(3600)
            await until(lambda: word in "".join(chat.shown))  # noqa: B023
        await chat.say("yes")
        held.release()
        await until(lambda: said(model.requests[-1])[-1].endswith("\nyes"))
    assert "Shall I renew the domain?" in said(model.requests[-1])[-1]


async def test_retention_takes_a_live_sessions_old_words_from_every_process_and_leaves_its_persona(site):
    site.write("SOUL.md", "You keep the lighthouse.")
    clock, model = VirtualClock(), ScriptedModel("Fine.")
    async with Runtime(Agent(model), home=site.home, clock=clock) as runtime:
        old = await runtime.run("The old words.", session="s")
        clock.advance(80_000)
        await runtime.run("The newer words.", session="s")
        clock.advance(10_000)
        site.configure("[store]\nkeep_days = 1")
        client = await site.serve(model, clock=clock)

        async def is_gone():
            return (await client.request("GET", f"/v1/turns/{old.id}"))[0] == 404

        await until(is_gone)
        await runtime.run("Who are you?", session="s")
    assert said(model.requests[-1]) == ["The newer words.", "Fine.", "Who are you?"]
    assert "lighthouse" in model.requests[-1].system


async def test_a_stop_keeps_the_text_that_was_streamed(site, provider):
    site.configure(provider.config())
    chunk = b'data: {"choices": [{"index": 0, "delta": {"content": "Once upon a"}}]}\n\n'
    provider.script(raw(chunk, threading.Event(), headers={"Content-Type": "text/event-stream"}), say("time."))
    client = await site.serve()
    turn, names = await client.submit(session="s"), []
    async for _, name, _ in client.events(turn):
        names.append(name)
        if name == "text.delta":
            await client.stop(turn)
    assert names == ["turn.started", "text.delta", "turn.ended"]
    assert (await client.turn(turn))["answer"] == {"text": "Once upon a", "kind": "partial", "files": []}
    await client.run("Go on.", session="s")
    assert provider.requests[-1].body["messages"][-2]["content"].startswith("Once upon a")


@sqlite_only
async def test_a_small_window_gets_the_first_page_of_a_large_file(site):
    (site.workspace / "big.txt").write_text("".join(f"Line {n} of a long list of things.\n" for n in range(2000)))
    model = ScriptedModel([call("read_file", path="big.txt")] * 2, "Read.", context_window=8192)
    assert (await (await site.serve(model)).run())["model_calls"] == 2
    assert all("Line 0 " in text and "offset" in text and len(text) < 5000 for text in said(model.requests[1])[-2:])


@sqlite_only
async def test_a_retry_in_the_terminal_has_the_image_and_the_context_of_a_chats_message(site, provider):
    image = "data:image/png;base64,AAAA"
    client = await site.serve(ScriptedModel("Seen."))
    said_in_a_group = Submission(text="Look.", images=(image,), context="[Ines writes.]", session="s")
    await client.ended({"id": (await client.gateway.service_of("owner").submit(said_in_a_group)).turn})
    await client.close()
    site.configure(provider.config())
    provider.script(say("Seen again."))
    chat = site.command.start("chat", "--session", "s", stdin=subprocess.PIPE)
    await asyncio.to_thread(chat.communicate, "/retry\n")
    again = str(provider.requests[-1].messages[-1])
    assert image in again and "[Ines writes.]" in again
