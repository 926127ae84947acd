"""Schemathesis makes requests from the OpenAPI document, and holds each response against it."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from tests.support.gateway import KEY
from turnkeeper.testing import ScriptedModel

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,ignored_auth"


@pytest.mark.real_server
@pytest.mark.timeout(600)
async def test_every_route_keeps_to_its_document(site, tmp_path):
    client = await site.serve(ScriptedModel("Hello."))
    await client.run(session="s")  # so that the lists give it ids to try
    (
        await client.post("/v1/jobs", {"prompt": "Look.", "schedule": "@yearly"}),
        await client.post("/v1/tasks", {"title": "Do"}),
    )
    options = [
        "--checks",
        CHECKS,
        "--max-examples",
        os.environ.get("FUZZ_EXAMPLES", "10"),
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    line = ["run", f"{client.url}/openapi.json", "--header", f"Authorization: Bearer {KEY}", *options]
    program = Path(sys.executable).with_name("schemathesis")
    process = await asyncio.create_subprocess_exec(program, *line, cwd=tmp_path, stdout=asyncio.subprocess.PIPE)
    report, _ = await process.communicate()
    assert process.returncode == 0, report.decode()
