"""A hook folder and a plugin that write down all that they are told."""

import json
import textwrap

from tests.support.gateway import until
from turnkeeper.app.wiring import load_home
from turnkeeper.commandline.opening import open_store
from turnkeeper.features.plugins.names import OBSERVERS

_RECORD = """
import json

def record(event, keys):
    with open({log!r}, "a") as log:
        log.write(json.dumps({{**keys, "event": event}}) + "\\n")
"""


class Hooks:
    def __init__(self, site):
        self._site, self._log, self._enabled = site, site.home.with_name("hooks.jsonl"), []
        self._log.touch()
        self.folder("recorder", ["gateway:*", "session:*", "agent:*", "command:*"], "handle = record")
        registrations = (
            f"for name in {OBSERVERS}: ctx.register_hook(name, lambda name_=name, **keys: record(name_, keys))"
        )
        self.plugin("recorder", f"def register(ctx):\n    {registrations}")

    def folder(self, name, events, code):
        """`code` may call record(event, keys)."""
        self._site.write(f"hooks/{name}/HOOK.yaml", f"events: {json.dumps(events)}")
        self._site.write(f"hooks/{name}/handler.py", _RECORD.format(log=str(self._log)) + textwrap.dedent(code))

    def plugin(self, name, code, manifest=""):
        self._enabled.append(name)
        self._site.write(f"plugins/{name}/plugin.yaml", f"name: {name}\n{manifest}")
        self._site.write(f"plugins/{name}/__init__.py", _RECORD.format(log=str(self._log)) + textwrap.dedent(code))
        self._site.configure(f"[plugins]\nenabled = {json.dumps(self._enabled)}")

    def told(self, event=None, turn=None):
        calls = [json.loads(line) for line in self._log.read_text().split("\n")[:-1]]
        return [
            one for one in calls if event in (None, one["event"]) and (not turn or one.get("turn_id") == turn["id"])
        ]

    async def heard(self, event, turn=None):
        return await until(lambda: self.told(event, turn))

    async def saved(self, turn):
        """Until the store knows that the folder was told of the turn's start, so that a kill does not repeat it."""
        query = """SELECT 1 FROM unobserved JOIN turns ON n = turn
                   WHERE id = $turn AND observer = 'hook recorder' AND unobserved.seq > 0"""
        async with open_store(load_home(self._site.home)) as store:
            await until(lambda: store.read(lambda db: db.run(query, turn=turn["id"])))

    async def pair(self, turn):
        """The one `agent:start` and the one `agent:end`."""
        (end,) = await self.heard("agent:end", turn)
        (start,) = self.told("agent:start", turn)
        return start, end
