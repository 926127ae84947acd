"""Listing tasks and jobs from a chat."""

import json
import re

from tests.people.test_chats import ANN_IS_THE_OWNER, chatting
from tests.people.things import do, obey
from tests.redaction.test_secrets import PASTED
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.core.messages import User
from turnkeeper.core.people import OWNER
from turnkeeper.features.cron.jobs import save_new
from turnkeeper.features.cron.queries import Plan, StoredJob
from turnkeeper.testing import call

LONG = " ".join(f"figure{n}" for n in range(100))


def work(request):
    if b"kanban_block" not in b"".join(request.tools):
        return obey(request)
    if "Stuck" in request.messages[0].text and isinstance(request.messages[-1], User):
        return call("kanban_block", reason="The door is locked.")
    return LONG


async def test_a_chat_lists_its_own_tasks_with_results_and_reasons(site):
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "ann", "bob", line=work) as say:
        for title in ("Stuck", f"Measure {PASTED}"):
            await say("bob", do("kanban_create", title=title))
            await say.channel.reply()
        listed = await say("bob", "/tasks")
        assert re.search(r"is blocked\n```\nStuck\nThe door is locked.*is done\n```\nMeasure.*figure0", listed, re.S)
        assert PASTED not in listed and LONG not in listed and "Stuck" not in await say("bob", "/tasks done")
        done = re.findall(r"k_\w+", listed)[1]
        assert LONG in await say("bob", f"/tasks {done}") and LONG in await say("bob", do("kanban_list", task_id=done))
        blocked = json.loads((await say("bob", do("kanban_list"))).removeprefix("Result: ").splitlines()[0])
        assert (blocked["title"], blocked["state"]) == ("Stuck", "blocked") and "locked" in blocked["blocked_for"]
        assert "status is one of" in await say("bob", do("kanban_list", status="open"))
        for user, chat in (("ann", None), ("bob", "group")):
            assert await say(user, "/tasks", chat) == "There are no tasks."
            for text in (f"/tasks {done}", do("kanban_list"), do("kanban_list", task_id=done)):
                assert "Measure" not in await say(user, text, chat)


async def test_the_chat_that_an_imported_job_came_from_lists_and_pauses_it(site):
    plan = Plan("Digest", "Report.", "every day at 7am", "Asia/Tokyo", ("fake:bob",))
    async with open_store(load_home(site.home)) as store:
        await store.write(save_new, StoredJob(plan, "j_1", OWNER, "fake:bob", 0, next_run_at=4_102_437_600))
    site.configure(ANN_IS_THE_OWNER)
    async with chatting(site, "ann", "bob") as say:
        assert "`j_1` runs next on Fri 2100-01-01 07:00 Asia/Tokyo" in await say("bob", "/jobs")
        assert '"state":"paused"' in await say("bob", do("cronjob", action="pause", job_id="j_1"))
        assert "is paused" in await say("bob", "/jobs") and await say("ann", "/jobs") == "No job is scheduled."
