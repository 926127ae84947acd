"""`/v1/files`, through the official SDK and with bad input."""

import aiohttp
import openai
import pytest

from tests.support.blobs import blob_of, download, stored, try_upload, upload
from tests.support.gateway import KEY, until
from tests.support.stores import sqlite_only
from turnkeeper.testing import ScriptedModel, VirtualClock


async def test_the_sdk_uploads_lists_fetches_and_deletes(site):
    client = await site.serve(ScriptedModel("Hi."))
    data = bytes(range(256)) * 10_000
    async with openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=KEY) as api:
        first = await api.files.create(file=("år 1.csv", data), purpose="user_data")
        empty = await api.files.create(file=("empty.txt", b""), purpose="vision")
        assert (first.filename, first.bytes, first.media_type) == ("år 1.csv", len(data), "text/csv")
        assert await api.files.retrieve(first.id) == first
        assert {one.id async for one in api.files.list(limit=1)} == {first.id, empty.id}
        assert [one.id async for one in api.files.list(purpose="vision")] == [empty.id]
        assert [(await api.files.content(one.id)).content for one in (first, empty)] == [data, b""]
        assert (await api.files.delete(first.id)).deleted
        with pytest.raises(openai.NotFoundError):
            await api.files.content(first.id)
    assert await stored(site) == [0]


async def test_equal_bytes_are_stored_once_for_each_user_until_their_last_file_goes(site):
    client = await site.serve(ScriptedModel("Hi."))
    one, two, adas = [await upload(client, b"same", **more) for more in ({}, {}, {"user": "ada"})]
    assert await stored(site) == [4, 4]
    await client.request("DELETE", f"/v1/files/{one}")
    assert await download(client, two) == b"same"
    await client.request("DELETE", f"/v1/files/{two}")
    assert await stored(site) == [4] and await download(client, adas) == b"same"


@sqlite_only
async def test_a_download_is_never_a_page(site):
    client = await site.serve(ScriptedModel("Hi."))
    for name in ("a.html", "a.svg", "a.xml", "a.png", "..\\..\\a;b.xhtml", "../../.htaccess"):
        file = await upload(client, b"<script>alert(1)</script>", name)
        async with client.http.get(f"/v1/files/{file}/content") as response:
            assert response.content_type == "application/octet-stream"
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert response.content_disposition.type == "attachment"
            assert not {"/", "\\"} & set(response.content_disposition.filename)


@sqlite_only
async def test_a_bad_form_is_refused_and_nothing_is_stored(site):
    site.configure("[store]\nmax_file_mb = 0.001")
    client = await site.serve(ScriptedModel("Hi."))
    for size in (1001, 200_000):
        status, body = await try_upload(client, bytes(size))
        assert status == 413 and "limit of 1 KB" in body["error"]["message"]
    for fields in ({"porpoise": "x"}, {"file": "twice"}, {"expires_after[seconds]": "soon"}, {"user": "#"}):
        assert (await try_upload(client, b"x", **fields))[0] == 400, fields
    head = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    for body in (head + b"cut off", b"--b--\r\n", b""):
        assert (await client.request("POST", "/v1/files", body, {"Content-Type": "multipart/form-data; boundary=b"}))[
            0
        ] == 400
    assert (await client.request("POST", "/v1/files", {"file": "x"}))[0] == 400
    assert await stored(site) == []


async def test_an_upload_expires_when_it_asked_to_or_is_past_keep_days(site):
    site.configure("[store]\nkeep_days = 1")
    client = await site.serve(ScriptedModel("Hi."), clock=(clock := VirtualClock()))
    brief, usual = await upload(client, b"a", **{"expires_after[seconds]": "60"}), await upload(client, b"bb")
    clock.advance(61)
    assert (await download(client, brief), await download(client, usual)) == (404, b"bb")

    async def are_gone():
        clock.advance(86_400)
        return not await client.listed("/v1/files") and not list(site.home.glob("blobs/*"))

    await until(are_gone)


@sqlite_only
async def test_damaged_bytes_are_never_served_as_whole_and_an_upload_replaces_them(site):
    client = await site.serve(ScriptedModel("Hi."))
    small, gone = await upload(client, b"right"), await upload(client, b"lost")
    (site.home / "blobs" / await blob_of(site, small)).write_bytes(b"wrong")
    (site.home / "blobs" / await blob_of(site, gone)).unlink()
    assert [await download(client, await upload(client, data)) for data in (b"right", b"lost")] == [b"right", b"lost"]
    assert await download(client, small) == 500
    large = await upload(client, bytes(3_000_000))
    (site.home / "blobs" / await blob_of(site, large)).write_bytes(bytes(2_999_999) + b"x")
    with pytest.raises(aiohttp.ClientPayloadError):
        await download(client, large)


@sqlite_only
async def test_a_link_opens_one_file_for_a_week(site):
    client = await site.serve(ScriptedModel("Hi."), clock=(clock := VirtualClock()))
    file, other = await upload(client, b"shared"), await upload(client, b"private")
    link, nobody = client.gateway.link_to(file).removeprefix(client.url), client.with_key("")
    assert await nobody.request("GET", link) == (200, "shared")
    for wrong in (link.replace(file, other), link.replace("expires=", "expires=9"), link.replace("/content", "")):
        assert (await nobody.request("GET", wrong))[0] == 401
    clock.advance(7 * 86_400 + 1)
    assert (await nobody.request("GET", link))[0] == 401


@sqlite_only
async def test_the_command_saves_without_overwriting(site):
    file = await upload(await site.serve(ScriptedModel("Hi.")), b"new", "a.txt")
    (site.workspace / "a.txt").write_text("old")
    assert (await site.cli("files", "save", file, str(site.workspace))).stdout == f"{site.workspace}/a-2.txt\n"
    assert [(site.workspace / name).read_text() for name in ("a.txt", "a-2.txt")] == ["old", "new"]
    assert file in (await site.cli("files", "list")).stdout
    await site.cli("files", "delete", file)
    assert await stored(site) == []


@sqlite_only
async def test_a_blob_that_cannot_be_deleted_is_reported_and_holds_up_no_other(site):
    client = await site.serve(ScriptedModel("Hi."))
    for data in (b"a", b"b", b"c"):
        await upload(client, data, user="ada")
    (stuck := min(site.home.glob("blobs/*"))).unlink()
    stuck.mkdir()
    status, erased = await client.request("DELETE", "/v1/users/ada")
    assert (status, erased["is_scrubbed"], list(site.home.glob("blobs/*"))) == (200, False, [stuck])
