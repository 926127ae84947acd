"""One contract for every adapter, through its real library, against a fake of its platform."""

import asyncio
import importlib
import re
import threading

from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.features.channels.fakes.slack import FakeSlack
from tests.features.channels.fakes.telegram import FakeTelegram
from tests.features.channels.gateways import connected, echo, has_status, latest_turn, own_words
from tests.features.channels.samples import PNG
from tests.support import provider as wire
from tests.support.cues import Held
from tests.support.gateway import KEY, until
from tests.support.proxies import ForwardProxy
from tests.support.stores import sqlite_only
from turnkeeper.features.channels.adapters.protocol import Pace
from turnkeeper.testing import ScriptedModel, call

pytestmark = sqlite_only


async def test_each_place_is_a_session_and_its_answer_goes_back_there(site, platform, hooks):
    client = await connected(site, platform, echo)
    for place in ("dm", "group", "thread"):
        await platform.say(f"{place} <&> é", place, mention=place != "dm")
        assert (await platform.shows(f"Echo {place} <&> é")).place == place
    turns = (await client.listed("/v1/turns"))[::-1]
    assert [turn["session"] for turn in turns] == list(platform.sessions.values())
    start, _ = await hooks.pair(turns[2])
    assert f"{start['platform']}:{start['chat_id']}:{start['thread_id']}" == platform.sessions["thread"]
    assert start["user_id"] == platform.user


async def test_only_what_an_allowed_user_says_to_the_bot_counts_and_only_once(site, platform):
    client = await connected(site, platform, echo)
    await platform.say("A stranger.", "thread", user=platform.stranger, mention=True)
    await platform.say("Among ourselves.", "thread")
    await platform.say("A reply.", "thread", reply=True)
    await platform.repeat()
    await platform.shows("Echo A reply.")
    await platform.say("/status" if platform.name == "telegram" else "!status", "thread")
    await platform.shows("Session:")
    assert (len(await client.listed("/v1/turns")), len(platform.messages)) == (1, 2)


async def test_what_was_said_while_the_gateway_was_down_is_caught_up_in_order(site, platform):
    site.configure(platform.config() + 'busy = "queue"')
    client = await connected(site, platform, echo)
    await platform.say("0")
    await client.delivered(await latest_turn(client))
    await client.close()
    for text in "123":
        await platform.say(text)
    await connected(site, platform, echo)
    await platform.shows("Echo 3")
    assert platform.texts == [f"Echo {n}" for n in range(4)]


async def test_markdown_is_rendered_and_pings_nobody(site, platform):
    pings = "@everyone @room <!channel> <@U1> [a](tg://user?id=1) [b](!channel)"
    await connected(site, platform, "**Bold** [link](https://example.org) `a < b`", pings)
    await platform.say("One.")
    await platform.shows("Bold")
    await platform.say("Two.")
    assert not platform.pings(await platform.shows("@everyone")) and platform.history[0] == platform.rendered


async def test_a_long_answer_arrives_whole_and_once_under_flood_control(site, platform):
    words = [f"w{n:05}😀" for n in range(platform.limit // 4)]
    platform.fault, platform.fault_on = "flood", words[-1]
    await connected(site, platform, "```python\n" + "\n".join(words) + "\n```")
    await platform.say("Go on.")
    await platform.shows(words[-1])
    assert re.findall(r"w\d+😀", " ".join(platform.texts)) == words and len(platform.texts) > 1
    assert all(sent.count("```") == 2 or sent.count("</pre>") == 1 for sent in platform.history)


async def test_a_lost_receipt_makes_no_unmarked_repeat(site, platform):
    platform.fault, platform.fault_on = "lost receipt", "Paid."
    client = await connected(site, platform, "Paid.")
    await platform.say("Pay.")
    await client.delivered(await latest_turn(client))
    assert platform.texts in (["Paid."], ["Paid.", "(This may be a repeat.)\n\nPaid."]) and len(platform.history) == 2


async def test_a_refusal_is_a_dead_delivery(site, platform):
    platform.fault, platform.fault_on = "forbidden", "Hello."
    client = await connected(site, platform, "Hello.")
    await platform.say("Hi.")
    turn = await client.delivered(await latest_turn(client), "dead")
    assert turn["reason"] == "answered"


async def test_an_answer_waits_out_an_outage_that_health_shows(site, platform):
    client = await connected(site, platform, held := Held("Kept."))
    await platform.say("Hi.")
    await held.reached()
    await platform.go_down()
    await has_status(client, platform.name, "degraded")
    held.release()
    await client.ended((await client.listed("/v1/turns"))[0])
    await platform.come_back()
    await platform.shows("Kept.")
    await has_status(client, platform.name, "ok")


async def test_a_bad_token_is_named_and_the_rest_goes_on(site, platform, caplog):
    site.configure(platform.config(wrong := "654321:" + "w" * 35))
    client = await site.serve(ScriptedModel("Fine."))
    assert "token" in (await has_status(client, platform.name, "degraded"))["detail"]
    assert (await client.run())["reason"] == "answered" and wrong not in caplog.text


async def test_an_approval_is_given_by_its_button_or_by_command(site, platform):
    site.configure('[tools]\napprovals = "always"')
    await connected(site, platform, call("terminal", command="echo ran > marks"), "Deployed.")
    await platform.say("Deploy.")
    request = await platform.shows("echo ran > marks")
    await (platform.press(request, "Approve") if platform.has_buttons else platform.say("!approve"))
    await platform.shows("Deployed.")
    assert (site.workspace / "marks").exists()


async def test_files_images_and_voice_notes(site, platform):
    async def transcribe(request):
        return web.json_response({"text": f"Heard {(await request.post())['file'].file.read().decode()}"})

    async with RawTestServer(transcribe) as transcriber:
        site.configure(f'[voice]\nbase_url = "{transcriber.make_url("/v1")}"')
        await connected(
            site,
            platform,
            lambda request: f"{len(request.messages[-1].images)} {own_words(request)}",
        )
        await platform.say("Look.", file=("a.png", PNG))
        await platform.shows("1 Look.")
        await platform.say("", file=("note.ogg", b"a voice"), voice=True)
        await platform.shows("0 Heard a voice")
        await platform.say("Keep.", file=("../../report 1.txt", b"Figures."))
        await platform.shows("saved as inbox/")
    assert [path.read_text() for path in site.workspace.glob("inbox/*-report_1.txt")] == ["Figures."]


async def test_calls_sockets_downloads_and_voice_go_through_the_homes_proxy(site, platform):
    async def transcribe(request):
        return web.json_response({"text": "By proxy."})

    async with ForwardProxy() as proxy, RawTestServer(transcribe) as transcriber:
        platform.url = f"http://chat.invalid:{platform.port}"  # which only the proxy can find
        site.configure(platform.config(), f'[voice]\nbase_url = "http://voice.invalid:{transcriber.port}"')
        (site.home / ".env").write_text(f"all_proxy=socks5://{proxy.address}")
        await connected(site, platform, echo)
        await platform.say("", file=("note.ogg", b"a voice"), voice=True)
        await platform.shows("Echo By proxy.")
        assert set(proxy.hosts) == {"chat.invalid", "voice.invalid"}
        await site.close()


async def test_a_slow_reply_shows_typing_and_a_preview_that_the_answer_replaces(site, platform, provider, monkeypatch):
    adapter = getattr(
        importlib.import_module(f"turnkeeper.features.channels.adapters.{platform.name}"), platform.name.title()
    )
    monkeypatch.setattr(adapter, "pace", lambda *_: Pace(seconds=0))
    site.configure(provider.config(), platform.config().replace("preview_seconds = 0", "preview_seconds = 0.02"))
    gates = threading.Event(), threading.Event()
    provider.script(
        wire.raw(wire.chunk(content="One"), gates[0], wire.chunk(content=" two"), gates[1], wire.chunk("stop"))
    )
    await connected(site, platform)
    await platform.say("Count.")
    for text, gate in zip(("One …", "One two …"), gates, strict=True):
        await until(lambda text=text: platform.texts == [text])
        gate.set()
    await until(lambda: platform.texts == ["One two"])
    assert bool(platform.typing) == platform.shows_typing


async def test_long_work_shows_its_plan_and_its_calls_until_the_answer_comes(site, platform, provider, monkeypatch):
    module = importlib.import_module(f"turnkeeper.features.channels.adapters.{platform.name}")
    monkeypatch.setattr(getattr(module, platform.name.title()), "pace", lambda *_: Pace(seconds=0))
    site.configure(provider.config(), platform.config().replace("preview_seconds = 0", "preview_seconds = 0.02"))
    plan = [{"content": "Look", "status": "completed"}, {"content": "Build", "status": "in_progress"}]
    command = f"until [ -e go ]; do sleep 0.01; done # {KEY}"
    provider.script(wire.call("todo", todos=plan), wire.call("terminal", command=command), wire.say("Built."))
    await connected(site, platform)
    await platform.say("Build it.")
    (shown,) = await until(lambda: "→ terminal until" in "".join(platform.texts) and platform.texts)
    assert "1 of 2 done" in shown and "☑ Look\n▶ Build" in shown and KEY not in shown
    assert platform.name in provider.requests[0].body["messages"][0]["content"].lower()
    (site.workspace / "go").touch()
    await until(lambda: platform.texts == ["Built."])


async def test_telegram_gets_plain_text_when_it_refuses_the_markup_and_no_general_topic(site):
    async with FakeTelegram() as platform:
        site.configure(platform.config())
        platform.fault, platform.fault_on = "markup", "Bold"
        client = await connected(site, platform, "**Bold**")
        await client.delivered(await client.submit(deliver=["telegram:-1001:1"]))
        assert platform.texts == ["**Bold**"]
        await site.close()


async def test_slack_gets_an_acknowledgement_for_every_envelope(site):
    async with FakeSlack() as slack:
        site.configure(slack.config())
        await connected(site, slack, echo)
        await slack.say("A stranger.", user=slack.stranger)
        await slack.say("Hi.", "group", mention=True)
        await until(lambda: not slack.unacknowledged)
        await slack.shows("Echo Hi.")
        await site.close()


async def test_a_telegram_album_is_one_message(site):
    async with FakeTelegram() as platform:
        site.configure(platform.config())
        client = await connected(site, platform, lambda request: f"I see {len(request.messages[-1].images)}.")
        for caption in ("Compare.", "", ""):
            await platform.say(caption, file=("a.png", PNG))
            platform.updates[-1]["message"]["media_group_id"] = "album"
        await platform.shows("I see 3.")
        assert [turn["input"] for turn in await client.listed("/v1/turns")] == ["Compare."]
        await site.close()


async def test_a_stop_does_not_wait_for_a_transcription(site):
    began = asyncio.Event()

    async def never_transcribe(request):
        began.set()
        await asyncio.Future()

    async with FakeTelegram() as platform, RawTestServer(never_transcribe) as transcriber:
        site.configure(platform.config(), f'[voice]\nbase_url = "{transcriber.make_url("/v1")}"')
        client = await connected(site, platform, held := Held())
        await platform.say("Work.")
        await held.reached()
        await platform.say("", file=("note.ogg", b"a voice"), voice=True)
        await began.wait()
        await platform.say("/stop")
        await platform.shows("Stopped as you asked.")
        await platform.shows("is cancelled")
        assert len(await client.listed("/v1/turns")) == 1
        await site.close()


async def test_an_image_that_answers_a_question_reaches_the_model(site, platform):
    await connected(
        site, platform, call("clarify", question="Show me?"), lambda r: f"I see {len(r.messages[-1].images)}."
    )
    await platform.say("Help.")
    await platform.shows("Show me?")
    await platform.say("", file=("a.png", PNG))
    await platform.shows("I see 1.")


async def test_a_saved_job_follows_sethome(site):
    async with FakeTelegram() as platform:
        site.configure(platform.config() + "home = 42")
        client = await connected(site, platform, "The report.")
        job = await client.post("/v1/jobs", {"prompt": "Report.", "schedule": "@yearly", "deliver": ["telegram"]})
        await platform.say("/sethome", "thread")
        await platform.shows("now delivers here")
        await client.post(f"/v1/jobs/{job['id']}/run")
        assert (await platform.shows("The report.")).place == "thread"
        await site.close()


async def test_a_chat_is_told_when_a_message_from_elsewhere_supersedes_its_turn(site):
    async with FakeTelegram() as telegram:
        site.configure(telegram.config())
        client = await connected(site, telegram, held := Held(), echo)
        await telegram.say("Mine.")
        await held.reached()
        await client.run("The operator's.", session=telegram.sessions["dm"], busy="interrupt")
        assert (await telegram.shows("Stopped, because a newer message took its place.")).place == "dm"
        await site.close()


async def test_an_update_that_cannot_be_read_holds_up_no_other(site, caplog):
    async with FakeTelegram() as telegram:
        site.configure(telegram.config())
        telegram.updates.append({"update_id": 0, "message": {"date": 1, "from": {}}})
        await telegram.say("After it.")
        await connected(site, telegram, echo)
        assert await telegram.shows("Echo After it.") and "update 0 cannot be read" in caplog.text
        await site.close()
