"""Files in a real S3 server. They are in one module, so that few workers start the server."""

import asyncio
import io
import os
import shutil
import threading

import pytest

from tests.features.backup.test_blobs import about_files, restore
from tests.support.blobs import blob_of, blobs_in, download, images_in, png, try_upload, upload
from tests.support.damage import tamper
from tests.support.gateway import until
from tests.support.proxies import ForwardProxy, certified
from tests.support.s3 import KEY_ID, SECRET, VARIABLES, Relay, s3  # noqa: F401 - a fixture
from tests.support.stores import sqlite_only
from turnkeeper.core.errors import StoreError
from turnkeeper.store.blobs.bucket import Bucket
from turnkeeper.testing import ScriptedModel, call

pytestmark = pytest.mark.real_server
LARGE = os.urandom(11_000_000)  # three parts
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


@pytest.fixture
def url(postgres):
    """No test here crashes its database, so they share one server."""
    return postgres.new_database()


@pytest.fixture
def bucket(s3):  # noqa: F811
    return s3.new_bucket()


def use(site, bucket, endpoint=None):
    site.write(".env", f"{VARIABLES}AWS_ENDPOINT_URL={endpoint or bucket.endpoint}")
    site.configure(f'[store]\nblobs_url = "s3://{bucket.name}/our/files"')


async def read(place, name):
    return b"".join([chunk async for chunk in place.read(name)])


async def test_two_nodes_share_files_that_go_both_ways_and_leave_with_their_last_reference(site, bucket):
    use(site, bucket)
    (site.workspace / "out.bin").write_bytes(LARGE[::-1])
    model = ScriptedModel(call("send_file", path="out.bin"), "Sent.")
    first, second = await site.serve(model), await site.serve(model)
    files = {await upload(first, data): data for data in (LARGE, png(), b"")}
    assert {file: await download(second, file) for file in files} == files
    turn = await second.run(session="s", files=list(files))
    assert await download(first, turn["answer"]["files"][0]["id"]) == LARGE[::-1]
    assert LARGE in [path.read_bytes() for path in site.workspace.glob("inbox/*")] and images_in(model.requests[0])
    assert all(key.startswith("our/files/") for key in bucket.objects()) and not any(site.home.glob("blobs/*"))
    assert await tamper(site, "SELECT 1 FROM blob_chunks") == [] and await about_files(site) == ([], [])

    for file in files:
        await first.request("DELETE", f"/v1/files/{file}")
    assert len(bucket.objects()) >= 4
    await second.request("DELETE", "/v1/sessions/s")
    assert bucket.objects() == []


@sqlite_only
async def test_an_outage_loses_nothing_and_fails_a_backup(site, bucket, tmp_path):
    async with Relay(bucket.port) as relay:
        use(site, bucket, f"http://127.0.0.1:{relay.port}")
        client = await site.serve(ScriptedModel("Seen."))
        kept, deleted = await upload(client, b"Kept."), await upload(client, b"Deleted.")
        relay.go_down()
        status, body = await try_upload(client, b"Refused.")
        assert status == 503 and "Cannot use the bucket" in body["error"]["message"]
        assert await download(client, kept) == 503
        assert (await client.request("DELETE", f"/v1/files/{deleted}"))[0] == 200
        (problem,), _ = await about_files(site)
        done = await site.cli("backup", tmp_path / "b.tgz")
        assert "Cannot use the bucket" in problem and done.returncode == 2 and not (tmp_path / "b.tgz").exists()

        relay.come_back()
        assert await download(client, kept) == b"Kept." and await client.gateway.engine.blobs.sweep()
        assert bucket.objects() == [f"our/files/{await blob_of(site, kept)}"]


async def test_only_the_bucket_itself_can_say_that_an_object_is_missing(bucket):
    address = f"{bucket.endpoint}/{bucket.name}"
    assert await read(Bucket(address, KEYS), "absent") == b""
    await Bucket(address, KEYS).delete("absent")
    wrong = KEYS | {"AWS_SECRET_ACCESS_KEY": "hush-wrong"}
    for place, cause in (Bucket(f"{address}-not", KEYS), "NoSuchBucket"), (Bucket(address, wrong), "SignatureDoes"):
        with pytest.raises(StoreError, match=cause) as raised:
            await read(place, "absent")
        assert not any(part in str(raised.value) for part in ("\n", "hush", KEY_ID)) and not raised.value.__context__


@sqlite_only
async def test_doctor_finds_a_missing_object_and_a_stray_one(site, bucket):
    use(site, bucket)
    file = await upload(await site.serve(ScriptedModel("Unused.")), b"Lost.")
    bucket.client.delete_object(Bucket=bucket.name, Key=bucket.objects()[0])
    for key in ("our/files/stray", "our/other"):
        bucket.client.put_object(Bucket=bucket.name, Key=key, Body=b"Stray.")
    (problem,), (warning,) = await about_files(site)
    assert "is missing from the bucket" in problem and file in problem and "1 stray file" in warning


async def test_a_backup_of_a_bucket_restores_to_a_disk_and_to_another_bucket(site, bucket, s3, postgres, tmp_path):  # noqa: F811
    use(site, bucket)
    client = await site.serve(ScriptedModel("Unused."))
    files = {await upload(client, data): data for data in (LARGE, b"Small.")}
    await client.close()
    assert (await site.cli("backup", tmp_path / "b.tgz")).returncode == 0
    assert blobs_in(tmp_path / "b.tgz") == sorted(files.values())

    await restore(site, tmp_path / "b.tgz")
    site.configure('[store]\nblobs_url = ""')
    client = await site.serve(ScriptedModel("Unused."))
    assert {file: await download(client, file) for file in files} == files
    await client.close()

    use(site, other := s3.new_bucket())
    site.configure(f'[store]\nurl = "{postgres.new_database()}"')
    for path in site.home.glob("blobs/*"):
        whole = path.read_bytes()
        path.write_bytes(b"Corrupt.")
        assert (await site.cli("store", "copy")).returncode == 2 and other.objects() == []
        path.write_bytes(whole)
    assert (await site.cli("store", "copy")).returncode == 0 and other.objects() == bucket.objects()
    shutil.rmtree(site.home / "blobs")
    client = await site.serve(ScriptedModel("Unused."))
    assert {file: await download(client, file) for file in files} == files


async def test_a_cancelled_upload_leaves_no_parts(bucket):
    class Slow(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 6_000_000:
                assert gate.wait(60)
            return super().read(size)

    gate = threading.Event()
    writing = asyncio.create_task(Bucket(f"{bucket.endpoint}/{bucket.name}", KEYS).write("name", Slow(LARGE)))
    await until(bucket.unfinished_uploads)
    writing.cancel()
    await asyncio.wait([writing])
    gate.set()
    await until(lambda: not bucket.unfinished_uploads())
    assert bucket.objects() == []


async def test_it_takes_the_proxy_and_the_certificates_that_the_environment_names(bucket, tmp_path, monkeypatch):
    context = certified("bucket.test", tmp_path / "far.pem")
    async with ForwardProxy() as proxy, Relay(bucket.port, context) as far:
        address, proxied = f"https://bucket.test:{far.port}/{bucket.name}", KEYS | {"HTTPS_PROXY": proxy.address}
        await Bucket(address, proxied | {"SSL_CERT_FILE": str(tmp_path / "far.pem")}).write("name", io.BytesIO(b"Hi."))
        assert proxy.hosts == ["bucket.test"]
        with pytest.raises(StoreError, match="SOCKS"):
            await read(Bucket(address, KEYS | {"ALL_PROXY": f"socks5://{proxy.address}"}), "name")
        with pytest.raises(StoreError, match="certificate is not trusted"):
            await read(Bucket(address, proxied), "name")

        proxy.hosts.clear()
        monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
        for name in ("NO_PROXY", "no_proxy", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        local = Bucket(f"{bucket.endpoint}/{bucket.name}", KEYS | {"HTTP_PROXY": proxy.address})
        assert await read(local, "name") == b"Hi." and proxy.hosts == []
