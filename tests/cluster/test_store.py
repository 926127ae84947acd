import asyncpg
import pytest

from tests.redaction.samples import KEY as SECRET
from tests.support.provider import call, say

pytestmark = pytest.mark.real_server


async def test_a_copy_is_whole_and_its_open_turn_goes_on(site, provider, receiver, url):
    site.configure('[store]\nurl = ""', '[tools]\napprovals = "always"')
    provider.script(say(f"Noted {SECRET} ✓"), call("terminal", command="echo ran > marks"), say("Done."))
    client = await site.serve()
    await client.delivered(await client.run("Remember the plover.", session="é", key="k", deliver=["webhook:out"]))
    waiting = await client.wait(await client.submit(session="é"))
    assert "Stop it first" in (await site.cli("store", "copy", url)).stderr
    before = await client.listed("/v1/turns")
    await client.close()

    site.configure(f'[store]\nurl = "{url}"')
    assert (await site.json("store", "copy"))["turns"] == 2
    assert "in use already" in (await site.cli("store", "copy")).stderr
    client = await site.serve()
    assert await client.listed("/v1/turns") == before
    assert await client.listed("/v1/turns?search=plover") == [before[1] | {"snippet": before[1]["input"]}]
    again = await client.submit("Remember the plover.", session="é", key="k", deliver=["webhook:out"])
    assert again["answer"]["text"] == f"Noted {SECRET} ✓"
    await client.approve(waiting)
    assert (await client.ended(waiting))["reason"] == "answered"
    assert (await client.run(deliver=["webhook:out"]))["reason"] == "answered"


async def test_the_database_itself_refuses_to_break_the_promise(site, url):
    await site.cli("run", "Hi.")
    connection = await asyncpg.connect(url, server_settings={"search_path": "turnkeeper"})
    for sql in (
        "UPDATE turns SET reason = 'user_stop'",
        "UPDATE entries SET body = '{}'",
        "DELETE FROM entries WHERE seq = 2",
        "INSERT INTO entries VALUES (1, 99, NULL, '{}')",
    ):
        with pytest.raises(asyncpg.IntegrityConstraintViolationError):
            await connection.execute(sql)
    await connection.execute("UPDATE format SET version = 99")
    await connection.close()
    assert "newer Turnkeeper" in (await site.cli("turns", "list")).stderr


async def test_a_database_that_is_away_is_one_line_without_the_password(site, server, url):
    site.configure(f'[store]\nurl = "{url.replace("postgres@", "postgres:hunter2-hunter2@")}"')
    server.crash()
    for command in (["serve"], ["turns", "list"]):
        done = await site.cli(*command)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "hunter2" not in done.stderr
