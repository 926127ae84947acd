import json

import pytest

from tests.support import provider as wire
from tests.support.cues import said
from tests.support.gateway import KEY
from turnkeeper.testing import ScriptedModel, call, fail

PASTED = "sk-proj-" + "Qw81kQ4mTa7bWc2d" * 3


async def test_a_pasted_key_is_open_for_the_model_tools_and_the_answer_and_masked_elsewhere(site, receiver):
    model = ScriptedModel(
        call("terminal", command=f"echo {PASTED} | tee got"), f"Used {PASTED}", fail("auth", f"Bad {PASTED}")
    )
    client = await site.serve(model)
    turn = await client.delivered(await client.run(f"Use {PASTED}", session="s", key=PASTED, deliver=["webhook:out"]))
    assert turn["answer"]["text"] == receiver.turns[0]["answer"]["text"] == f"Used {PASTED}"
    assert (site.workspace / "got").read_text().strip() == PASTED
    await client.close()
    client = await site.serve(model)
    failed = await client.run(session="s")
    assert model.requests[2].messages[:3] == model.requests[1].messages
    shown = [failed, turn["input"], *[await client.get(path) for path in ("/v1/turns", "/v1/sessions/s/messages")]]
    shown += [data async for _, name, data in client.events(turn) if name.startswith("tool.")]
    shown += [(await site.cli(*words)).stdout for words in (("sessions", "export", "s"), ("turns", "show", turn["id"]))]
    assert PASTED not in json.dumps(shown)
    assert site.files_holding(PASTED) == []


async def test_a_configured_secret_never_reaches_the_model_and_its_mask_never_a_file(site):
    def copy_it_back(request):
        return call("write_file", path="settings.txt", content=request.messages[-1].text)

    (site.workspace / "settings.txt").write_text(f"key = {KEY}")
    model = ScriptedModel(call("read_file", path="settings.txt"), copy_it_back, "I cannot.")
    await (await site.serve(model)).run()
    assert KEY not in "".join(said(model.requests[-1])) and "nothing was run" in said(model.requests[-1])[-1]
    assert (site.workspace / "settings.txt").read_text() == f"key = {KEY}"


async def test_a_lost_key_leaves_masks_and_a_warning(site, caplog):
    model = ScriptedModel("Noted.")
    client = await site.serve(model)
    await client.run(f"Use {PASTED} today.", session="s")
    await client.close()
    (site.home / "secret.key").unlink()
    assert (await (await site.serve(model)).run(session="s"))["reason"] == "answered"
    assert said(model.requests[1])[0] == "Use [secret hidden] today." and "secret.key" in caplog.text


async def test_a_key_that_a_command_printed_is_a_secret(site, provider):
    (site.workspace / "token").write_text("opensesame")
    site.configure(provider.config())
    site.configure(f'[model]\napi_key = []\napi_key_command = "cat {site.workspace}/token"')
    provider.script(wire.call("read_file", path="token"), wire.say("Read."))
    await (await site.serve()).run()
    assert provider.requests[1].key == "opensesame" and "opensesame" not in json.dumps(provider.requests[1].body)
    assert site.files_holding("opensesame") == []


@pytest.mark.parametrize("word", ["assistant", "answered", "arguments", "finished"])
async def test_a_password_may_be_one_of_the_journals_own_words(site, word):
    site.write(".env", f"DB_PASSWORD={word}")
    client = await site.serve(ScriptedModel(call("terminal", command="true"), "Done."))
    await client.run(f"Sign in with {word}.", session="s")
    (turn,) = await client.listed("/v1/turns")
    assert (turn["input"], turn["reason"]) == ("Sign in with [secret hidden].", "answered")
    assert (await client.listed("/v1/sessions/s/messages"))[0]["content"] == "Done."
