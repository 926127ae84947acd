"""What a line typed into a chat does, however the chat is shown."""

import contextlib
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from turnkeeper.commandline import flags, output, wording
from turnkeeper.core.entries import Pending, TurnOptions
from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.core.messages import User
from turnkeeper.core.people import session_name
from turnkeeper.core.turns import Decision, Turn
from turnkeeper.interfaces.cli import asking
from turnkeeper.runtime.commands import approval_with, canonical, command_in, denial_with, no_such_command
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.submission import Submission
from turnkeeper.system.files import expanded
from turnkeeper.views import phrases

Response = Turn | str | None  # a turn to show, or something to say


class Request(NamedTuple):
    turn: str
    pending: Pending


def is_command(line: str) -> bool:
    return command_in(line, _ALIASES) is not None


class Conversation:
    def __init__(self, service: Service, session: str | None, options: TurnOptions, *, can_ask: bool) -> None:
        self.service = service
        self.session = None if session is None else session_name(session)  # A new session is named by its first turn.
        self.is_over = False
        self.asked: Request | None = None  # It is set only when shown, so that nothing unseen is approved.
        self._options = service.engine.builder.choose(service.own_options(options))
        self._can_ask = can_ask
        self._sent: list[Turn] = []

    @property
    def model(self) -> str:
        return self.service.engine.builder.model_name(self._options)

    async def handle(self, line: str) -> Response:
        typed = command_in(line, _ALIASES)
        if typed is None:
            return await self._send(User(line.strip())) if line.strip() else None
        if isinstance(checked := await self.service.engine.commands.check(typed, "cli", ""), str):
            return checked
        name, added = canonical(checked.name, _ALIASES), self.service.engine.commands.added
        if name in COMMANDS:
            return await COMMANDS[name][0](self, checked.arguments)
        if name in added:
            return await added[name].run(checked.arguments)
        unknown = no_such_command(name, [*COMMANDS, *added])
        raise InvalidInputError(f"{unknown} To send it as a message, put a space first.")

    async def open_turns(self) -> list[Turn]:
        """The turns sent from this chat that have not ended, oldest first."""
        turns = [await self.service.turn(turn.id) for turn in self._sent]
        self._sent = [turn for turn in turns if turn.reason is None]
        return self._sent

    async def _send(self, message: User, context: str = "", paths: Sequence[Path] = ()) -> Turn:
        submission = Submission(
            text="",
            context=context,
            session=self.session,
            options=self._options,
            can_ask=self._can_ask,
        )
        async with self.service.attaching(submission.saying(message), paths=paths) as whole:
            turn = await self.service.turn((await self.service.submit(whole)).turn)
        self.session = turn.session
        self._sent.append(turn)
        return turn

    async def _stored(self, limit: int | None = None) -> list[Turn]:
        """The session's turns, newest first."""
        wanted, most = TurnFilter(self.session), flags.how_many(limit, as_json=True)
        return await self.service.turns(wanted, most) if self.session else []

    async def _stop(self, _: str) -> Response:
        turns = await self.open_turns()
        for turn in reversed(turns):  # Stopping the oldest first would let the next turn start.
            await self.service.stop(turn.id)
        return None if turns else "Nothing is running. Ctrl-D or /quit leaves."

    async def _new(self, _: str) -> Response:
        for turn in await self.open_turns():
            if turn.started_at is None:
                await self.service.stop(turn.id)
        if self.session:
            with contextlib.suppress(NotFoundError):  # The session has no turn yet.
                await self.service.reset(self.session)
        return "The model now starts from an empty history."

    async def _retry(self, _: str) -> Response:
        for turn in await self._stored(1):
            accepted = await self.service.accepted(turn.id)
            return await self._send(accepted.message, accepted.context)
        return "There is no message to send again."

    async def _attach(self, arguments: str) -> Response:
        """A terminal quotes the path of a file that is dropped on it, or escapes its spaces."""
        if not (typed := re.match(r"""(?:"[^"]*"|'[^']*'|\\.|[^\s"'\\])+(?!\S)""", arguments)):
            return "Write /file PATH MESSAGE. Put a path with spaces in quotes."
        (path,) = shlex.split(typed[0])
        return await self._send(User(arguments[typed.end() :].strip()), paths=[expanded(path)])

    async def _approve(self, arguments: str) -> Response:
        return await self._decide(approval_with(arguments))

    async def _deny(self, reason: str) -> Response:
        return await self._decide(denial_with(reason))

    async def _decide(self, decision: Decision) -> Response:
        if self.asked is None:
            return "Nothing is waiting for a decision."
        await asking.decide(self.service, self.asked.turn, self.asked.pending, decision)
        return None

    async def _status(self, _: str) -> Response:
        rows = [("session", self.session or "new"), ("model", self.model), ("workspace", str(self._options.workspace))]
        rows += [("last turn", f"{turn.id}, {wording.state(turn)}") for turn in await self._stored(1)]
        return output.table(rows)

    async def _model(self, name: str) -> Response:
        if name:
            self._options = self.service.engine.builder.choose(replace(self._options, model=name))
        return f"The model is {self.model}."

    async def _usage(self, _: str) -> Response:
        turns = await self._stored()
        rows = [("last turn", phrases.spending(turns[:1])), ("session", phrases.spending(turns))]
        return output.table(rows) if turns else "Nothing has been used yet."

    async def _help(self, _: str) -> Response:
        rows = [(f"/{name}", summary) for name, (_, summary) in COMMANDS.items()]
        added = self.service.engine.commands.added
        rows += [(f"/{name}", one.summary) for name, one in added.items() if name not in COMMANDS]
        return output.table([*rows, ("Alt-Enter", "Begin a new line."), ("Up, Ctrl-R", "Find an earlier message.")])

    async def _quit(self, _: str) -> Response:
        await self._stop("")
        self.is_over = True
        return None


COMMANDS: dict[str, tuple[Callable[[Conversation, str], Awaitable[Response]], str]] = {
    "new": (Conversation._new, "Start from an empty history, and stop what is running. Also /reset."),
    "stop": (Conversation._stop, "Stop the turn, and cancel those that are queued. Also Ctrl-C."),
    "retry": (Conversation._retry, "Send the last message again."),
    "file": (Conversation._attach, "Send a file with a message: /file PATH MESSAGE."),
    "approve": (Conversation._approve, "Allow the call that is waiting. Also y. /approve always, or a, remembers it."),
    "deny": (Conversation._deny, "Refuse it. Also n. /deny REASON, or n REASON, tells the model why."),
    "status": (Conversation._status, "Show the session, the model and the last turn."),
    "model": (Conversation._model, "Show the model, or change it with /model [PROVIDER:]NAME."),
    "usage": (Conversation._usage, "Show tokens and cost."),
    "help": (Conversation._help, "Show this."),
    "quit": (Conversation._quit, "Stop what is running, and leave. Also /exit and Ctrl-D."),
}
_ALIASES = {"reset": "new", "exit": "quit"}
