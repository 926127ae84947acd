"""One-line descriptions of turns and their events."""

from datetime import datetime

from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Turn
from turnkeeper.views.events import Event
from turnkeeper.views.phrases import call, result


def progress(event: Event) -> str | None:
    data = event.data
    match event.name:
        case "tool.started":
            return f"→ {call(data['name'], data['arguments'])}"
        case "tool.finished" if data["outcome"] != "ok":
            return f"✗ {one_line(data['name'], 60)} {data['outcome']}: {result(data['result'])}"
        case "model.failed":
            return f"✗ model {data['kind']}: {one_line(data['message'])}"
        case "turn.resumed" if data["after"] in ("crash", "shutdown"):
            return f"Resumed after a {data['after']}."
        case "history.compacted":
            return "The older history was summarised to make room."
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
