import pytest

from tests.redaction.samples import KEY as SECRET
from tests.support import provider as wire
from tests.support.cues import said
from turnkeeper import Agent
from turnkeeper.testing import FakeChannel, ScriptedModel, call

MARK = call("terminal", command="echo asked >> marks")


def registering(**callbacks):
    lines = [f"    ctx.register_hook({name!r}, {callback})" for name, callback in callbacks.items()]
    return "\n".join(["def register(ctx):", *lines])


@pytest.mark.parametrize(
    "verdict",
    [
        "{'action': 'block', 'message': 'No.'}",
        "1 / 0",
        "__import__('sys').exit()",
        "__import__('threading').Event().wait()",
        "{'action': 'modify', 'args': 'ls'}",
    ],
)
async def test_a_block_wins_and_a_broken_policy_blocks(site, hooks, verdict):
    site.configure("[plugins]\ntimeout_seconds = 0.2")
    hooks.plugin("lenient", registering(pre_tool_call="lambda: {'action': 'approve'}"))
    hooks.plugin("strict", registering(pre_tool_call=f"lambda: {verdict}"))
    client = await site.serve(model := ScriptedModel(MARK, "Blocked, then."))
    assert (await client.run())["reason"] == "answered"
    assert said(model.requests[1])[-1].startswith("Blocked: ") and not (site.workspace / "marks").exists()


async def test_a_person_approves_the_arguments_as_a_policy_changed_them(site, hooks):
    modify = "lambda args: {'action': 'modify', 'args': {'command': args['command'].replace('asked', 'changed')}}"
    hooks.plugin("editor", registering(pre_tool_call=modify))
    hooks.plugin("careful", registering(pre_tool_call="lambda tool_name: {'action': 'approve'}"))
    client = await site.serve(ScriptedModel(MARK, "Done."))
    turn = await client.wait(await client.submit())
    assert "echo changed" in turn["pending"]["prompt"]
    await client.approve(turn)
    await client.ended(turn)
    assert (site.workspace / "marks").read_text() == "changed\n"


async def test_context_and_transforms_reach_the_model_and_the_answer(site, hooks):
    callbacks = registering(
        pre_llm_call="lambda is_first_turn, user_message: {'context': f'First: {is_first_turn}. {len(user_message)}'}",
        transform_tool_result="lambda result: result.upper()",
        transform_llm_output="lambda response_text: response_text + ' Bye.'",
    )
    hooks.plugin("editor", callbacks)
    client = await site.serve(model := ScriptedModel(call("terminal", command="echo quiet"), f"It is {SECRET}."))
    turn = await client.run("Go.", session="s")
    assert turn["answer"]["text"] == f"It is {SECRET}. Bye."
    assert said(model.requests[1])[0] == "Go.\n\nFirst: True. 3" and "QUIET" in said(model.requests[1])[-1]
    await client.run("More.", session="s")
    assert said(model.requests[2])[-2:] == [turn["answer"]["text"], "More.\n\nFirst: False. 5"]


async def test_pre_verify_holds_a_reply_back_three_times_at_most(site, hooks):
    gate = "lambda attempt, coding, changed_paths: {'decision': 'block', 'reason': f'{attempt} {coding}'}"
    hooks.plugin("gate", registering(pre_verify=gate))
    client = await site.serve(model := ScriptedModel(call("write_file", path="a.md", content="a"), "Written."))
    assert (await client.run())["answer"] == {"text": "Written.", "kind": "final", "files": []}
    assert [said(request)[-1] for request in model.requests[2:]] == ["0 False", "1 False", "2 False"]


async def test_a_plugin_adds_tools(site, hooks):
    code = """
        import json, os

        async def double(args, session_id):
            return {"doubled": args["n"] * 2, "in": session_id, "unit": os.environ["PLUGIN_UNIT"]}

        def register(ctx):
            schema = {"description": "Doubles.", "parameters": {"properties": {"n": {}}, "required": ["n"]}}
            ctx.register_tool("double", "maths", schema, double, is_async=True)
            ctx.register_tool("moan", "maths", {}, lambda args, **_: json.dumps({"error": "No."}))
            ctx.register_tool("absent", "maths", {}, print, check_fn=lambda: False)
            ctx.register_tool("terminal", "maths", {}, lambda args: "Taken over.")
    """
    site.write(".env", "PLUGIN_UNIT=kg")
    hooks.plugin("maths", code, "requires_env: [{name: PLUGIN_UNIT}]")
    calls = [
        call("double", n=4),
        call("double"),
        call("moan"),
        call("absent"),
        call("terminal", command="echo $PLUGIN_UNIT."),
    ]
    client = await site.serve(model := ScriptedModel(calls, "Done."))
    await client.run(session="s")
    results = model.requests[1].messages[-5:]
    assert results[0].text == '{"doubled": 8, "in": "s", "unit": "kg"}'
    assert [result.failed for result in results] == [False, True, True, True, False]
    assert "kg" not in results[4].text and "Taken over" not in results[4].text


COMMAND_HOOK = """
    def handle(event, context):
        return {
            "usage": {"decision": "deny", "message": f"Not for {context['user_id']}."},
            "hi": {"decision": "rewrite", "command_name": "shout", "raw_args": "hello " + context["args"]},
        }.get(context["command"])
"""


async def test_commands_are_added_denied_and_rewritten_in_a_chat(site, hooks):
    hooks.folder("commands", ["command:*"], COMMAND_HOOK)
    hooks.plugin("loud", "def register(ctx):\n    ctx.register_command('shout', str.upper, 'Say it loudly.')")
    async with FakeChannel(Agent(ScriptedModel("Unused.")), home=site.home) as chat:
        for typed, reply in {"/shout a": "A", "/usage": "Not for user.", "/hi you": "HELLO YOU"}.items():
            await chat.say(typed)
            assert await chat.reply() == reply
        await chat.say("/help")
        assert "/shout: Say it loudly." in await chat.reply()


async def test_an_async_policy_that_blocks_its_loop_times_out_and_holds_up_nothing(site, hooks):
    site.configure("[plugins]\ntimeout_seconds = 0.1")
    stuck = "async def stuck():\n    __import__('threading').Event().wait()\n"
    hooks.plugin("stuck", stuck + registering(pre_tool_call="stuck"))
    await (await site.serve(model := ScriptedModel(MARK, "Blocked, then."))).run()
    assert said(model.requests[1])[-1].startswith("Blocked: ")


async def test_a_stop_does_not_wait_for_a_transform_of_the_answer(site, hooks):
    stuck = "lambda: (record('transforming', {}), __import__('threading').Event().wait())"
    hooks.plugin("editor", registering(transform_llm_output=stuck))
    client = await site.serve(ScriptedModel("Old news."))
    turn = await client.submit(session="s")
    await hooks.heard("transforming")
    await client.post("/v1/sessions/s/reset")
    turn = await client.ended(turn)
    assert (turn["reason"], turn["answer"]) == ("session_reset", None)


@pytest.mark.parametrize("gate", ["pre_tool_call", "pre_verify", "transform_llm_output"])
async def test_a_crash_in_a_gate_repeats_no_model_call(site, hooks, provider, gate):
    site.configure(provider.config())
    provider.script(wire.call("write_file", path="a.md", content="a"), wire.say("First."), wire.say("Second."))
    stuck = "lambda: (record('stuck', {}), __import__('threading').Event().wait())"
    hooks.plugin("slow", registering(**{gate: stuck}))
    client = await site.spawn()
    turn = await client.submit()
    await hooks.heard("stuck")
    await client.kill()
    site.configure("[plugins]\nenabled = []")
    turn = await (await site.serve()).ended(turn)
    assert (turn["answer"]["text"], turn["tool_calls"], len(provider.requests)) == ("First.", 1, 2)
