import asyncio

from tests.redaction.samples import KEY as SECRET
from tests.support.gateway import until
from tests.support.provider import never, say
from turnkeeper import Agent, Runtime
from turnkeeper.testing import ScriptedModel, call, fail


async def test_a_turn_is_told_in_order_with_the_documented_keys(site, hooks):
    (site.workspace / "a.txt").write_text("seven")
    client = await site.serve(ScriptedModel(fail("rate_limit"), call("read_file", path="a.txt"), "It is seven."))
    turn = await client.run("Read it.", session="s")
    await hooks.heard("on_session_end", turn)
    await hooks.pair(turn)
    told = {one["event"]: one for one in hooks.told(turn=turn)}
    events = [one["event"] for one in hooks.told(turn=turn)]
    assert [event for event in events if ":" in event] == ["session:start", "agent:start", "agent:step", "agent:end"]
    assert [event for event in events if ":" not in event] == [
        *("on_session_start", "pre_api_request", "api_request_error", "pre_api_request", "post_api_request"),
        *("post_tool_call", "pre_api_request", "post_api_request", "post_llm_call", "on_session_end"),
    ]
    assert len({one["event_id"] for one in hooks.told(turn=turn)}) == 14
    assert (told["api_request_error"]["retry_count"], told["api_request_error"]["retryable"]) == (0, True)
    assert (told["post_api_request"]["message_count"], told["post_api_request"]["api_call_count"]) == (3, 3)
    assert (told["post_tool_call"]["args"], told["post_tool_call"]["status"]) == ({"path": "a.txt"}, "ok")
    assert (told["agent:step"]["iteration"], told["agent:step"]["tool_names"]) == (1, ["read_file"])
    roles = [m["role"] for m in told["post_llm_call"]["conversation_history"]]
    assert roles == ["user", "assistant", "tool", "assistant"]
    assert (await hooks.heard("gateway:startup"))[0]["platforms"] == ["api"]


async def test_a_reset_ends_a_session_and_the_next_turn_starts_one(site, hooks):
    client = await site.serve(ScriptedModel("Hello."))
    await client.run(session="s")
    await client.run(session="s")
    await client.post("/v1/sessions/s/reset")
    await hooks.heard("on_session_reset")
    await hooks.heard("session:reset")
    await hooks.pair(await client.run(session="s"))
    events = ("session:start", "session:end", "session:reset", "on_session_finalize")
    counts = [len(hooks.told(event)) for event in events]
    assert counts == [2, 1, 1, 1]


async def test_approvals_and_children_are_told(site, hooks):
    site.configure('[tools]\napprovals = "always"')
    model = ScriptedModel(call("terminal", command="true"), call("delegate_task", goal="Count."), "Three.", "Done.")
    client = await site.serve(model)
    turn = await client.wait(await client.submit())
    await client.approve(turn)
    await hooks.heard("on_session_end", turn)
    (response,), (child,) = hooks.told("post_approval_response"), hooks.told("subagent_stop")
    assert (response["command"], response["choice"]) == ("true", "once")
    assert (child["child_goal"], child["child_summary"], child["child_status"]) == ("Count.", "Three.", "completed")


async def test_an_approval_for_always_is_told_as_such(site, hooks):
    site.configure('[tools]\napprovals = "always"')
    client = await site.serve(ScriptedModel(call("terminal", command="touch one"), "Done."))
    turn = await client.wait(await client.submit())
    await client.approve(turn, always=True)
    await hooks.heard("on_session_end", turn)
    assert [response["choice"] for response in hooks.told("post_approval_response")] == ["always"]


async def test_a_crash_in_a_hook_repeats_that_call_under_the_same_id(site, hooks, provider):
    slow = """
        import os, time
        def handle(event, context):
            record("slow", context)
            while not os.path.exists("go"):
                time.sleep(0.01)
    """
    hooks.folder("a_slow_one", ["agent:end"], slow)
    site.configure(provider.config())
    provider.script(say("Done."), never())
    client = await site.spawn()
    turn = await client.run()
    await hooks.heard("slow")
    await client.kill()
    (site.workspace / "go").touch()
    await site.spawn()
    first, again = await until(lambda: hooks.told("slow")[1:] and hooks.told("slow"))
    assert first == again and first["turn_id"] == turn["id"]
    # The kill may also have come before the healthy hook's progress was saved.
    for event in ("agent:start", "agent:end"):
        assert len({one["event_id"] for one in await hooks.heard(event, turn)}) == 1


async def test_an_observer_that_raises_exits_hangs_or_meddles_changes_nothing(site, hooks):
    site.configure("[plugins]\ntimeout_seconds = 0.05")
    deeds = ["1 / 0", "raise SystemExit(3)", "__import__('threading').Event().wait()", "context.clear()"]
    for place, deed in enumerate(deeds):
        hooks.folder(f"bad{place}", ["agent:*"], f"def handle(event, context):\n    {deed}")
    hooks.folder("bad_async", ["agent:end"], "import asyncio\nasync def handle(e, c):\n    await asyncio.Future()")
    client = await site.serve(ScriptedModel("Fine."))
    turn = await client.run()
    assert (await hooks.pair(turn))[1]["response"] == turn["answer"]["text"] == "Fine."


async def test_no_observer_sees_a_secret(site, hooks):
    client = await site.serve(ScriptedModel(call("terminal", command=f"echo {SECRET}"), f"It is {SECRET}"))
    await hooks.heard("on_session_end", await client.run(f"Use {SECRET}"))
    assert SECRET[-20:] not in str(hooks.told())


async def test_the_library_hears_the_same_events(tmp_path):
    heard = asyncio.Queue()
    async with Runtime(Agent(ScriptedModel(fail("auth"))), home=tmp_path) as runtime:
        runtime.on("turn_failed")(heard.put)
        turn = await runtime.run("Hi.")
        event = await until(heard.get)
    assert (event.turn, event.data["reason"], event.data["last_msg_role"]) == (turn.id, "provider_auth", "user")


async def test_deleting_a_session_waits_for_its_hooks(site, hooks):
    hooks.folder("a_slow_one", ["agent:start"], "def handle(event, context):\n    __import__('time').sleep(0.3)")
    client = await site.serve(ScriptedModel(fail("auth")))
    turn = await client.run(session="s")
    assert (await client.request("DELETE", "/v1/sessions/s"))[0] == 204 and hooks.told("turn_failed", turn)
