"""A message's files reach the workspace, and its images the model, through every interface."""

import base64
import io
import re
import subprocess

import openai
import PIL.Image
import pytest

from tests.media.samples import image
from tests.support import provider as wire
from tests.support.blobs import blob_of, data_url, download, images_in, png, stored, upload
from tests.support.cues import Held
from tests.support.gateway import KEY
from tests.support.stores import sqlite_only
from turnkeeper import Agent, Runtime, TurnkeeperError
from turnkeeper.testing import ScriptedModel, call


def told_paths(request):
    return re.findall(r"(?:saved as|as attached is) (\S+?)[\]]", "\n".join(one.text for one in request.messages))


async def test_uploads_are_saved_and_an_image_is_shown_upright_and_scaled(site):
    client = await site.serve(model := ScriptedModel("Seen."))
    (exif := PIL.Image.Exif())[0x0112] = 6
    photo = image((3000, 2000), "JPEG", exif=exif)
    files = [await upload(client, b"a,b", "../my रिपोर्ट.csv"), await upload(client, photo, "photo.jpg")]
    turn = await client.run("Look.", files=files, session="s")
    assert turn["input"] == "Look." and told_paths(model.requests[0])[0].endswith("-my_रिपोर्ट.csv")
    assert [(site.workspace / path).read_bytes() for path in told_paths(model.requests[0])] == [b"a,b", photo]
    (url,) = images_in(model.requests[0])
    width, height = PIL.Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).size
    assert width < height <= 1568
    for file in files:
        await client.request("DELETE", f"/v1/files/{file}")
    await client.close()
    client = await site.serve(model)
    await client.run("Again.", session="s")
    assert images_in(model.requests[1]) == [url]
    await client.request("DELETE", "/v1/sessions/s")
    assert await stored(site) == []


async def test_a_key_covers_the_files_and_outlasts_their_upload(site):
    client = await site.serve(ScriptedModel("Seen."))
    one, same, other = [await upload(client, data) for data in (b"one", b"one", b"other")]
    turn = await client.submit("", key="k", files=[one])
    assert (await client.submit("", key="k", files=[same]))["id"] == turn["id"]
    assert (await client.request("POST", "/v1/turns", {"input": "", "files": [other]}, {"Idempotency-Key": "k"}))[
        0
    ] == 409
    await client.request("DELETE", f"/v1/files/{one}")
    assert (await client.submit("", key="k", files=[one]))["id"] == turn["id"]
    other = {"input": "Something else.", "files": [one]}
    assert (await client.request("POST", "/v1/turns", other, {"Idempotency-Key": "k"}))[0] == 404


async def test_an_admin_attaches_its_own_upload_for_a_user_but_not_a_third_users(site):
    client = await site.serve(model := ScriptedModel("Seen."))
    own, bos = await upload(client, b"for ada"), await upload(client, b"of bo", user="bo")
    assert (await client.request("POST", "/v1/turns", {"input": "Hi.", "user": "ada", "files": [bos]}))[0] == 404
    await client.run(user="ada", files=[own])
    assert (site.home / "users/ada/workspace" / told_paths(model.requests[0])[0]).read_bytes() == b"for ada"
    assert (await client.request("DELETE", "/v1/users/bo"))[0] == 200
    assert await stored(site) == [7] and await download(client, bos) == 404


@sqlite_only
async def test_an_edited_copy_is_kept_when_the_file_comes_again_and_no_link_is_followed(site, tmp_path):
    client = await site.serve(model := ScriptedModel("Seen."))
    await client.run(files=[file := await upload(client, b"sent", "a.txt")])
    (first := site.workspace / told_paths(model.requests[0])[0]).write_text("edited")
    await client.run(files=[file])
    assert (first.read_text(), (site.workspace / told_paths(model.requests[1])[-1]).read_text()) == ("edited", "sent")
    first.parent.rename(outside := tmp_path / "outside")
    first.parent.symlink_to(outside)
    await client.run(files=[await upload(client, b"new", "b.txt")])
    assert "could not be saved" in model.requests[2].messages[-1].text and not list(outside.glob("*b.txt*"))


@sqlite_only
async def test_the_file_of_a_steer_is_saved(site):
    client = await site.serve(model := ScriptedModel(held := Held(call("search_files", pattern="x")), "Seen."))
    turn = await client.submit(session="s")
    await held.reached()
    await client.submit("And this.", session="s", busy="steer", files=[await upload(client, b"late")])
    held.release()
    await client.ended(turn)
    assert (site.workspace / told_paths(model.requests[1])[0]).read_bytes() == b"late"


@sqlite_only
async def test_a_damaged_or_lost_image_is_named_and_the_session_goes_on(site):
    client = await site.serve(model := ScriptedModel("Seen."))
    files = [await upload(client, png()[:30], "cut.png"), await upload(client, png(), "dot.png")]
    await client.run(files=files, session="s")
    assert len(images_in(model.requests[0])) == 1 and "cut.png. It is not shown" in model.requests[0].messages[0].text
    (site.home / "blobs" / await blob_of(site, files[1])).unlink()
    assert (await client.run(session="s"))["reason"] == "answered"
    assert images_in(model.requests[1]) == [] and "missing or damaged" in model.requests[1].messages[0].text


@sqlite_only
async def test_the_openai_routes_take_files_and_a_long_history_stores_each_once(site):
    client = await site.serve(model := ScriptedModel("Seen."))
    sheet = {"filename": "a.csv", "file_data": data_url(bytes(9_000_000), "text/csv")}
    first = [{"type": "file", "file": sheet}, {"type": "image_url", "image_url": {"url": data_url(png())}}]
    messages = [{"role": "user", "content": first}]
    async with openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=KEY) as api:
        await api.chat.completions.create(model="any", messages=messages)
        (saved := site.workspace / told_paths(model.requests[0])[0]).write_text("edited")
        messages += [{"role": "assistant", "content": "Seen."}, {"role": "user", "content": "More."}]
        await api.chat.completions.create(model="any", messages=messages)
        assert told_paths(model.requests[1]) == told_paths(model.requests[0]) and saved.read_text() == "edited"
        assert images_in(model.requests[1]) == [data_url(png())] and await stored(site) == [len(png()), 9_000_000]
        parts = [{"type": "input_image", "file_id": await upload(client, png("blue")), "detail": "auto"}]
        parts.append({"type": "input_file", "filename": "b.txt", "file_data": "aGk"})
        await api.responses.create(model="any", input=[{"role": "developer", "content": parts}, messages[-1]])
        assert images_in(model.requests[2]) == [data_url(png("blue"))]
        assert (site.workspace / told_paths(model.requests[2])[1]).read_bytes() == b"hi"
        for part in ({"type": "input_file", "file_data": "not base64!"}, {"type": "input_file"}):
            with pytest.raises(openai.BadRequestError):
                await api.responses.create(model="any", input=[{"role": "user", "content": [part]}])
    assert (await client.request("POST", "/v1/chat/completions", bytes(32_000_001)))[0] == 413


async def test_the_library_attaches_paths_and_an_agent_without_tools_is_given_their_text(site, tmp_path):
    (outside := tmp_path / "notes.txt").write_text("plover")
    (own := site.workspace / "own.txt").write_text("heron")
    async with Runtime(Agent(model := ScriptedModel("Read."), tools=[]), home=site.home) as runtime:
        await runtime.run("Read these.", files=[outside, str(own)])
        for wrong, why in (([tmp_path / "absent"], "No such file"), ([tmp_path], "directory"), (str(own), "a list")):
            with pytest.raises(TurnkeeperError, match=why):
                await runtime.run("Read these.", files=wrong)
    assert told_paths(model.requests[0])[1] == "own.txt" and len(list(site.workspace.glob("inbox/*"))) == 1
    assert re.search("(?s)plover.*heron", model.requests[0].messages[0].text)


def test_run_and_chat_attach_files(command, provider, tmp_path):
    (picture := tmp_path / "my dot.png").write_bytes(png())
    provider.script(wire.say("Seen."))
    command.turn("Look.", "--file", str(picture))
    command.start("chat", stdin=subprocess.PIPE).communicate(f"/file '{picture}' And again.\n")
    for request in provider.requests:
        assert request.messages[-1]["content"][1]["image_url"]["url"] == data_url(png())
    assert provider.requests[1].prompt.startswith("And again.\n")
