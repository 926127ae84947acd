"""`turnkeeper sessions`."""

import asyncio
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Annotated

import msgspec
import typer

from turnkeeper.app.wiring import feature_rows, load_home
from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_records
from turnkeeper.config import zones
from turnkeeper.config.home import home_path
from turnkeeper.core.text import count, fenced
from turnkeeper.core.turns import Session
from turnkeeper.features.board import queries
from turnkeeper.features.cron.settings import home_zone
from turnkeeper.interfaces.cli.chat.history import InputHistory
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.store.deletion import LINGERS
from turnkeeper.store.filters import TurnFilter
from turnkeeper.views import phrases, recall
from turnkeeper.views.transcript import ShownMessage

command = typer.Typer()
Name = Annotated[str, typer.Argument(help="The session's name.")]


@command.command("list")
async def list_sessions(user: flags.User = None, limit: flags.Limit = None, as_json: flags.Json = False) -> None:
    """List sessions, the most recently used first."""
    async with open_records(user=user) as records:
        sessions, _ = await records.sessions(flags.how_many(limit, as_json))
    flags.say_list(sessions, ("LAST USED", "TURNS", "OPEN", "SESSION"), _row, as_json)


def _row(session: Session) -> tuple[object, ...]:
    return (
        wording.local_time(session.updated_at),
        session.turns,
        session.open_turns,
        wording.session(session.user, session.name),
    )


@command.command()
async def search(
    words: Annotated[list[str] | None, typer.Argument(help="Any of them matches. Default: recent sessions.")] = None,
    session: Annotated[str | None, typer.Option(metavar="NAME", help="Only this session's turns.")] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Such as 2026-03-01 or 2026-03-01T14:30.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="A date includes its whole day.")] = None,
    user: flags.User = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="The best N.")] = 10,
    as_json: flags.Json = False,
) -> None:
    """Search the messages and answers of ended turns, best match first."""
    home, query = load_home(), " ".join(words or ()).strip()
    async with open_records(home, user=user) as records:
        zone = home.users.settings(records.principal.user).timezone or home_zone(home)
        start, end = zones.period(since, until, zone)
        wanted = TurnFilter(session, since=start, until=end)
        if query:
            found = await records.search(query, wanted, limit)
        else:
            found = recall.Found(await records.recent(wanted, limit), {})
    if found.is_incomplete:
        output.note(recall.INCOMPLETE)
    hits = found.with_snippets()
    if hits or as_json:
        output.say_either(hits, "\n\n".join(_hit(hit, zone) for hit in hits), as_json)
    else:
        output.note("Nothing was found.")


def _hit(turn: recall.ListedTurn, zone: str) -> str:
    at = datetime.fromisoformat(turn.created_at).astimezone(zones.zone(zone))
    return f"{at:%Y-%m-%d %H:%M}  {turn.id}  {wording.session(turn.user, turn.session)}\n  {turn.snippet}"


@command.command()
async def show(session: Name, user: flags.User = None, as_json: flags.Json = False) -> None:
    """Print a session's transcript, with a line for each tool call."""
    await _print(session, user, _in_brief, as_json)


@command.command()
async def export(session: Name, user: flags.User = None, as_json: flags.Json = False) -> None:
    """Print a session's whole transcript as Markdown."""
    await _print(session, user, _as_markdown, as_json)


@command.command()
def delete(
    session: Name,
    user: flags.User = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete a session and its turns, for good. On a terminal it asks first."""
    if not yes and sys.stdin.isatty():
        asyncio.run(_describe(session, user))
        output.confirm("Delete it for good?")
    asyncio.run(_delete(session, user))


async def _describe(name: str, user: str | None) -> None:
    async with open_records(user=user) as records:
        session = await records.session(name)
        unsent = await records.unsent_of(name)
    task = " Its task goes with it." if name.startswith(queries.SESSION) else ""
    used = wording.local_time(session.updated_at)
    output.note(f"The session {name} has {count(session.turns, 'turn')}, and was last used at {used}.{task}")
    if unsent:
        output.note(f"That drops {count(unsent, 'message')} still waiting to be delivered.")


async def _delete(session: str, user: str | None) -> None:
    async with open_records(user=user) as records:
        deleted = await records.delete_session(session, feature_rows())
        GuardedHome(home_path()).erase_tmp(deleted.sessions)
        await InputHistory(home_path(), records).prune()
        if not deleted.is_scrubbed:
            output.note(LINGERS)
    for sentence in deleted.kept:
        output.note(sentence)
    if deleted.unsent:
        output.note(f"Dropped {count(deleted.unsent, 'message')} still waiting to be delivered.")
    output.say(f"Deleted the session {session}.")


async def _print(
    session: str, user: str | None, render: Callable[[Sequence[ShownMessage]], Iterator[str]], as_json: bool
) -> None:
    async with open_records(user=user) as records:
        messages = await records.transcript(session)
    if as_json:
        output.say_json(messages)
    else:
        output.say("\n".join(render(messages)).strip())


def _heading(message: ShownMessage, before: ShownMessage) -> str:
    reset = ", after a reset" if message.history != before.history else ""
    return f"{wording.local_time(message.created_at)}, {message.turn}: {message.reason or message.status}{reset}"


def _in_brief(messages: Sequence[ShownMessage]) -> Iterator[str]:
    for before, message in zip([*messages[:1], *messages], messages, strict=False):
        match message.role:
            case "user":
                yield f"\n── {_heading(message, before)}\n" + re.sub(r"(?m)^", "> ", message.content)
            case "assistant":
                yield from filter(None, [message.content])
                yield from (f"→ {phrases.call(call.name, call.arguments)}" for call in message.calls)
            case "tool":
                yield f"  {message.outcome}: {phrases.result(message.content)}"
            case "notice":
                yield f"! {message.content} {message.error or ''}".rstrip()


def _as_markdown(messages: Sequence[ShownMessage]) -> Iterator[str]:
    for before, message in zip([*messages[:1], *messages], messages, strict=False):
        match message.role:
            case "user":
                yield f"## {_heading(message, before)}\n\n**User**\n\n{message.content}\n"
            case "assistant":
                yield f"**Assistant{f' ({message.kind})' if message.kind else ''}**\n"
                yield from [f"{message.content}\n"] if message.content else []
                yield from (fenced(msgspec.json.encode(call).decode()) + "\n" for call in message.calls)
            case "tool":
                yield f"**Result of {message.call} ({message.outcome})**\n\n{fenced(message.content)}\n"
            case "notice":
                yield f"**Notice**\n\n{message.content}\n" + (f"\n{fenced(message.error)}\n" if message.error else "")
