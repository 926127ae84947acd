"""A bucket that is set up wrongly is reported before the first file. None of these tests reaches a server."""

import importlib.util

import pytest

KEYS = "AWS_ACCESS_KEY_ID=key-id\nAWS_SECRET_ACCESS_KEY=hush-hush-key\n"
LOOPBACK = "AWS_ENDPOINT_URL=http://127.0.0.1:1\n"


def refusal(command, url, variables):
    command.configure(f'[store]\nblobs_url = "{url}"')
    (command.home / ".env").write_text(variables)
    (problem,), served = command.json("doctor")["problems"], command("serve")
    assert served.returncode == 2 and problem in served.stderr and "hush" not in problem
    return problem


@pytest.mark.parametrize(
    "url", ["bucket", "s3://", "http://127.0.0.1:1", "http://me:hush@127.0.0.1:1/b", "s3://b/../c", "s3://b?key=hush"]
)
def test_a_wrong_url_stops_serve_and_doctor(command, url):
    assert "blobs_url must look like" in refusal(command, url, KEYS + LOOPBACK)


def test_a_wrong_endpoint_stops_serve_and_doctor(command):
    assert "AWS_ENDPOINT_URL must look like" in refusal(command, "s3://b", f"{KEYS}AWS_ENDPOINT_URL=127.0.0.1:1")


def test_a_missing_extra_stops_serve_and_doctor(command, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "obstore" else find(name, *more)
    )
    assert "the extra `s3`" in refusal(command, "s3://b", KEYS + LOOPBACK)
