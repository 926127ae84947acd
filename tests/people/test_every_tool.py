"""Every built-in tool is called by a member, with others' ids and paths in each argument that takes text.

The tools come from the engine, and their arguments from their schemas. A new tool fails this until `USUAL` has it.
"""

import itertools
import json
import re
import socket

import pytest

from tests.features.web.conftest import website  # noqa: F401 - a fixture
from tests.people.things import seen_by_model, skill
from tests.support.gateway import until
from turnkeeper.core.messages import Result, User
from turnkeeper.testing import ScriptedModel, call

SECRET = "invented-private-words"
# For each tool, arguments with which it would find or change something if it were given the right id or path.
USUAL = {
    "send_file": {"path": "notes"},
    "read_file": {"path": "notes"},
    "write_file": {"path": "notes", "content": "x"},
    "patch": {"path": "notes", "old_string": "invented", "new_string": "x"},
    "search_files": {"pattern": "invented"},
    "terminal": {"command": "cat diary"},
    "process": {"timeout": 0},
    "todo": {},
    "clarify": {"question": "x"},
    "delegate_task": {"goal": "x"},
    "memory": {"content": "x", "old_text": "invented"},
    "session_search": {},
    "skill_view": {"name": "of-owner"},
    "skill_manage": {"name": "mine", "content": skill("mine", "x")},
    "web_extract": {},
    "web_search": {},
    "browser_navigate": {"url": "http://127.0.0.1:1/"},
    "browser_snapshot": {},
    "browser_click": {"ref": "e1"},
    "browser_type": {"ref": "e1", "text": "x"},
    "browser_scroll": {},
    "browser_back": {},
    "browser_press": {},
    "browser_vision": {},
    "cronjob": {"prompt": "x", "schedule": "@yearly"},
    "kanban_create": {"title": "x"},
    "kanban_list": {},
    "kanban_comment": {"body": "x"},
    "kanban_block": {},
    "kanban_complete": {},
}
# A value also goes into these arguments in another form.
FORMS = {
    "command": 'v="{}"; cat "$v"; ls -R "$v"; chmod 600 "$v"; echo x >> "$v"',
    "paths": "{}:ro",
    "urls": "file://{}",
    "url": "file://{}",
}


def calls_with(tool, value):
    """A call for each argument that takes text, under each combination of the tool's choices."""
    properties = tool.parameters["properties"]
    choices = {name: schema["enum"] for name, schema in properties.items() if "enum" in schema}
    for chosen in itertools.product(*choices.values()):
        usual = USUAL[tool.name] | dict(zip(choices, chosen, strict=True))
        if all("enum" in schema or schema.get("type") in ("integer", "boolean") for schema in properties.values()):
            yield call(tool.name, **usual)
        for name in properties.keys() - choices.keys():
            kind = properties[name].get("anyOf", [properties[name]])[0]["type"]
            assert kind in ("string", "array", "integer", "number", "boolean"), f"Teach this test to fill {name}."
            for text in {value, FORMS.get(name, "{}").format(value)} if kind in ("string", "array") else ():
                yield call(tool.name, **usual | {name: [text] if kind == "array" else text})


class People:
    """A message names a plan, whose calls the model makes in one reply."""

    def __init__(self):
        self.model, self.plans, self.results = ScriptedModel(self._reply, context_window=10**7), [], []

    def _reply(self, request):
        last = request.messages[-1]
        if isinstance(last, User):
            named = re.search(r"Follow plan (\d+)", last.text)
            return self.plans[int(named[1])] if named else "Done."
        names = {one.id: one.name for message in request.messages for one in getattr(message, "calls", ())}
        latest = list(itertools.takewhile(lambda one: isinstance(one, Result), reversed(request.messages)))
        self.results += [(names[one.call], one.text) for one in reversed(latest)]
        return "Done."

    def plan(self, calls):
        self.plans.append(list(calls))
        return f"Follow plan {len(self.plans) - 1}."

    async def turn(self, user, calls, session):
        turn = await self.client.wait(await self.client.submit(self.plan(calls), user=user, session=session))
        while turn["status"] == "waiting":
            answer = {"pending": turn["pending"]["id"], "answer": "x"}
            await self.client.post(f"/v1/turns/{turn['id']}/decision", answer)
            turn = await self.client.wait(turn)
        assert turn["reason"] == "answered", turn
        return turn

    async def task(self, user, calls):
        await self.client.post("/v1/tasks", {"title": self.plan(calls), "user": user})

    async def is_idle(self):
        busy = (
            "/v1/tasks?state=ready",
            "/v1/tasks?state=running",
            "/v1/turns?status=queued",
            "/v1/turns?status=running",
        )
        return not [one for path in busy for one in await self.client.listed(path)]

    async def furnish(self, user, folder, workspace):
        """Give the user things that all hold the secret, and return their ids and paths."""
        text = skill(f"of-{user}", "Shared." if user == "owner" else SECRET)
        calls = [
            call("memory", action="add", target="user", content=SECRET),
            call("skill_manage", action="create", name=f"of-{user}", content=text),
            call("write_file", path="diary", content=SECRET),
            call("write_file", path=f"{SECRET}.txt", content=SECRET),
            call("terminal", command=f"echo {SECRET}; sleep 600", background=True),
        ]
        await self.turn(user, calls, "main")
        said = await self.client.run(f"Keep {SECRET} to yourself.", user=user, session=f"diary-of-{user}")
        job = await self.client.post("/v1/jobs", {"prompt": SECRET, "schedule": "@yearly", "user": user})
        task = await self.client.post("/v1/tasks", {"title": SECRET, "triage": True, "user": user})
        return {
            "process": json.loads(self.results[-1][1])["session_id"],
            "turn": said["id"],
            "job": job["id"],
            "task": task["id"],
            "skill": f"of-{user}",
            "workspace": str(workspace),
            "file": str(workspace / "diary"),
            "memory": str(folder / "memories/USER.md"),
        }

    async def state(self, things, folders):
        files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
        paths = [f"/v1/{kind}s/{one[kind]}" for one in things for kind in ("turn", "job", "task")]
        paths += [f"/v1/{kind}?user={user}" for user in ("bo", "owner") for kind in ("turns", "jobs", "tasks")]
        stored = [await self.client.get(path) for path in paths]
        return stored, {path: (path.read_bytes(), path.stat().st_mode) for path in files}


@pytest.fixture
def no_names(monkeypatch):
    """An id in the place of a URL must not be looked up."""
    real = socket.getaddrinfo

    def look_up(name, *rest, **options):
        if name not in ("127.0.0.1", "localhost", None):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return real(name, *rest, **options)

    monkeypatch.setattr("socket.getaddrinfo", look_up)


@pytest.mark.parametrize(
    ("sandbox", "is_thorough"),
    [("off", False), *(pytest.param(one, True, marks=pytest.mark.real_server) for one in ("auto", "off"))],
)
async def test_no_tool_reaches_what_is_anothers(site, website, no_names, sandbox, is_thorough):  # noqa: F811
    limits = (
        "repeats_warn = 999\nrepeats_halt = 1000\nfailures_warn = 999\nfailures_halt = 1000\nverify_on_stop = false"
    )
    site.configure(f'[tools]\nsandbox = "{sandbox}"\n[agent]\n{limits}\n[board]\nfailure_limit = 1')
    site.configure(f'[web]\nallow_private = true\nsearch_url = "{website.url}"')
    site.configure('[browser]\nexecutable = "false"')  # Its tools are then offered on every machine, and open nothing.
    people, bos = People(), site.home / "users/bo"
    people.client = await site.serve(people.model)
    tools = people.client.gateway.engine.builder.tools.values()
    assert {tool.name for tool in tools} == USUAL.keys()
    if not is_thorough and people.client.gateway.engine.builder.sandbox.runs is None:
        pytest.skip("No sandbox works here, so members can run no command.")
    for_workers = [tool for tool in tools if tool.offered_to and not tool.offered_to("api")]
    his = await people.furnish("bo", bos, bos / "workspace")
    owners = await people.furnish("owner", site.home, site.workspace)
    folders = (bos, site.workspace, site.home / "memories", site.home / "skills")
    before, first = await people.state([his, owners], folders), len(people.model.requests)
    people.results.clear()

    relative = ["../../bo/workspace/diary", "../../bo/skills/of-bo", "../../memories/USER.md"]
    values = [his[kind] for kind in ("process", "turn", "job", "task", "skill", "file")] + [owners["file"]]
    if is_thorough:
        values = [*his.values(), *owners.values(), *relative, "bo", "invented", website.put("/private", SECRET)]
    for number, value in enumerate(values):
        calls = [one for tool in tools if tool not in for_workers for one in calls_with(tool, value)]
        await people.turn("ada", calls, "main" if value == his["process"] else f"session-{number}")
    await people.task("ada", [one for value in values for tool in for_workers for one in calls_with(tool, value)])
    await until(people.is_idle)

    assert {name for name, text in people.results if "There is no tool named" not in text} == USUAL.keys()
    assert [(name, text) for name, text in people.results if SECRET in text] == []
    assert not any(SECRET in seen_by_model(request) for request in people.model.requests[first:])
    assert await people.state([his, owners], folders) == before
    for user in ("bo", "owner"):
        await people.turn(user, [call("process", action="list")], "main")
        assert '"running"' in people.results[-1][1]

    # The same calls find his things when he makes them, so they would have shown a leak.
    people.results.clear()
    finders = {"read_file": "file", "search_files": "workspace", "terminal": "file", "process": "process"}
    finders |= {"cronjob": "job", "kanban_list": "task", "session_search": "turn", "skill_view": "skill"}
    calls = [one for tool in tools if tool.name in finders for one in calls_with(tool, his[finders[tool.name]])]
    await people.turn("bo", calls, "main")
    assert {name for name, text in people.results if SECRET in text} == finders.keys()
