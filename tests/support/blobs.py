"""Putting files into a gateway, and finding their bytes again."""

import base64
import io
import tarfile

import aiohttp
import PIL.Image

from tests.support.damage import tamper
from turnkeeper.core.messages import images_of


def png(colour="red"):
    PIL.Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def data_url(data, kind="image/png"):
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


async def try_upload(client, data, name="file.bin", **fields):
    """The status and the body."""
    form = aiohttp.FormData(fields, quote_fields=False)
    form.add_field("file", io.BytesIO(data), filename=name)
    async with client.http.post("/v1/files", data=form) as response:
        return response.status, await response.json()


async def upload(client, data, name="file.bin", **fields):
    status, body = await try_upload(client, data, name, **fields)
    assert status == 200, body
    return body["id"]


async def download(client, file):
    """The bytes, or the status of a failure."""
    async with client.http.get(f"/v1/files/{file}/content") as response:
        return await response.read() if response.ok else response.status


async def blob_of(site, file):
    ((name,),) = await tamper(site, "SELECT blob FROM files WHERE id = $1", file)
    return name


async def stored(site):
    """The sizes of the blobs that the store lists. On the disk, it has exactly those."""
    rows = await tamper(site, "SELECT name, bytes, place FROM blobs")
    assert {path.name for path in site.home.glob("blobs/*")} == {name for name, _, place in rows if place == "disk"}
    return sorted(size for _, size, _ in rows)


def images_in(request):
    """Of a ScriptedModel's request."""
    return [image for message in request.messages for image in images_of(message)]


def blobs_in(archive):
    with tarfile.open(archive) as opened:
        return sorted(opened.extractfile(one).read() for one in opened if one.name.startswith("blobs/"))
