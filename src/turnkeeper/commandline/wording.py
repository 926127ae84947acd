"""One-line descriptions of turns and their events."""

import re
from datetime import datetime

from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Turn
from turnkeeper.views.events import Event
from turnkeeper.views.phrases import call, result

_SYNTAX_ERROR = re.compile(r"(?m)^The file was saved, but .*")


def progress(event: Event) -> str | None:
    data = event.data
    match event.name:
        case "tool.started":
            return f"→ {call(data['name'], data['arguments'])}"
        case "tool.finished" if data["outcome"] == "denied" and data["result"].startswith("Denied by the user"):
            return f"✗ {one_line(data['name'], 60)} denied"  # The rest is for the model.
        case "tool.finished" if data["outcome"] == "ok" and (warning := _SYNTAX_ERROR.search(data["result"])):
            return f"! {one_line(warning[0])}" if data["name"] in ("patch", "write_file") else None
        case "text.reset" if data.get("cause") == "verify":
            return "The code has changed since the last check that passed, so the agent is asked for one."
        case "tool.finished" if data["outcome"] != "ok":
            return f"✗ {one_line(data['name'], 60)} {data['outcome']}: {result(data['result'])}"
        case "model.failed":
            return f"✗ model {data['kind']}: {one_line(data['message'])}"
        case "turn.resumed" if data["after"] in ("crash", "shutdown"):
            return f"Resumed after a {data['after']}."
        case "history.compacted":
            return "The older history was summarised."
        case _:
            return None


def state(turn: Turn) -> str:
    return f"{turn.status} ({turn.reason})" if turn.reason else turn.status


def notice(turn: Turn) -> str | None:
    """The text to print under the answer or in its place, if any."""
    if turn.reason is None:
        return f"Turn {turn.id} is still open. Go on with `turnkeeper resume {turn.id}`."
    if turn.notice is None:
        return None
    cause = f"\n{turn.error.message}" if turn.error and turn.error.message != turn.notice else ""
    return f"{turn.notice} ({turn.reason}){cause}"


def local_time(instant: str) -> str:
    return f"{datetime.fromisoformat(instant).astimezone():%Y-%m-%d %H:%M:%S}"


def session(user: str | None, name: str) -> str:
    """A session in a list that may hold several users'."""
    return name if user in (None, OWNER, name) else f"{name} ({user})"
