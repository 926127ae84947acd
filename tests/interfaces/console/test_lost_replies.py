"""A form that is sent again, because its reply was lost, creates nothing twice."""

import pytest
from playwright.async_api import expect

from tests.interfaces.console.test_console import page, press, sign_in  # noqa: F401 - a fixture
from tests.support.stores import sqlite_only
from turnkeeper.testing import ScriptedModel

pytestmark = [pytest.mark.real_server, sqlite_only]


async def test_a_task_whose_reply_was_lost_is_added_once(site, page):  # noqa: F811
    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    client = await site.serve(ScriptedModel("Finished."))
    await sign_in(page, client, "/board")
    await page.route("**/v1/tasks", lose_the_reply, times=1)
    title = page.get_by_label("A new task")
    await title.fill("Tidy up")
    async with page.expect_event("requestfailed"):
        await press(page, "Add task")
    for tasks in (1, 2):  # Once a task is confirmed, the same words are another task.
        await title.fill("Tidy up")
        await press(page, "Add task")
        await expect(title).to_have_value("")
        assert len(await client.listed("/v1/tasks")) == tasks
