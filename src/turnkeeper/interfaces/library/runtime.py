"""`Agent` and `Runtime`, the library's entry points."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Self, TypeVar

import msgspec
from msgspec.structs import replace

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.config.home import Home
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, ConflictError, InvalidInputError
from turnkeeper.core.files import File
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean
from turnkeeper.core.turns import Approval, Decision, Turn
from turnkeeper.interfaces.library.listeners import EVENTS, Listener, Listeners
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.submission import Submission
from turnkeeper.system.clock import Clock
from turnkeeper.system.files import expanded
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.functions import FunctionTool
from turnkeeper.views.events import Event

L = TypeVar("L", bound=Listener)
Folder = str | os.PathLike[str]
Paths = Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Agent:
    """What to run. Whatever is left as None comes from the home's `config.toml`."""

    model: str | ScriptedModel | None = None
    _: KW_ONLY
    instructions: str | None = None
    tools: Sequence[FunctionTool[..., Any] | str] | None = None  # exactly these; a string names a built-in tool
    approvals: Literal["always", "risky", "never"] | None = None
    workspace: Folder | None = None
    max_steps: int | None = None
    profile: str | None = None  # the name of an `[agents.NAME]` table, which the other fields override

    def run_sync(
        self,
        text: str,
        *,
        session: str | None = None,
        user: str | None = None,
        files: Paths = (),
        home: Folder | None = None,
    ) -> Turn:
        """Run one turn to its ending, from code with no event loop. Nobody can be asked for an approval."""

        async def run() -> Turn:
            async with Runtime(self, home=home, can_ask=False) as runtime:
                return await runtime.run(text, session=session, user=user, files=files)

        return asyncio.run(run())


class Runtime:
    """Runs an agent's turns on a home's store, inside `async with`. Leaving it releases open turns for `resume`."""

    def __init__(
        self,
        agent: Agent | None = None,
        *,
        home: Folder | None = None,
        can_ask: bool = True,
        clock: Clock | None = None,
    ) -> None:
        """With `can_ask` off, a call that needs a person is denied at once, and no turn is ever `waiting`."""
        self._agent = agent or Agent()
        self._options = options_of(self._agent)
        self._home, self._can_ask, self._clock = home, can_ask, clock
        self._listeners = Listeners()
        self._open: Engine | None = None

    async def __aenter__(self) -> Self:
        if self._open:
            raise ConflictError("This runtime is open already.")
        engine = engine_for(self._agent, load_home(self._home), self._clock)
        self._listeners.attach(engine)
        self._open = await engine.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            engine = self._service.engine
            engine.observers.begin_drain(engine.home.settings.server.drain_seconds)
            await engine.__aexit__()
        finally:
            self._open = None

    async def run(
        self,
        text: str,
        *,
        session: str | None = None,
        key: str | None = None,
        user: str | None = None,
        files: Paths = (),
    ) -> Turn:
        """`submit`, then `wait`. Cancelling this stops the turn."""
        submitting = asyncio.ensure_future(self.submit(text, session=session, key=key, user=user, files=files))
        try:
            return await self.wait(await asyncio.shield(submitting))
        except asyncio.CancelledError:
            await self.stop(await submitting)
            raise

    async def submit(
        self,
        text: str,
        *,
        session: str | None = None,
        key: str | None = None,
        user: str | None = None,
        files: Paths = (),
    ) -> Turn:
        """Accept a message, durably. The same `key` gives the same turn again, and resumes it if need be.

        With `user`, the turn has that user's sessions, keys, memory, workspace and budget, and not the owner's.
        `files` are the paths of files to attach. Each is stored as it is now.
        """
        _check(text=(text, str), session=(session, str | None), key=(key, str | None))
        service = self._for(user)
        options = self._options if service.principal.user == OWNER else replace(self._options, workspace=None)
        submission = Submission(text=text, session=session, options=options, can_ask=self._can_ask, key=key)
        async with service.attaching(submission, paths=_paths(files)) as whole:
            admitted = await service.submit(whole)
        if not admitted.is_new:
            with contextlib.suppress(ConflictError):  # Another process is running the turn.
                await self._service.resume(admitted.turn, can_ask=self._can_ask)
        return await self._service.turn(admitted.turn)

    async def wait(self, turn: Turn | str, *, timeout: float | None = None) -> Turn:
        """The turn once it has ended or is `waiting` for `decide`; after `timeout` seconds, as it stands."""
        return await self._service.wait(_id(turn), timeout)

    def events(self, turn: Turn | str, *, after: str | None = None) -> AsyncIterator[Event]:
        """The turn's events from its beginning, or from the one after that id, up to `turn.ended`."""
        return self._service.events(_id(turn), after)

    async def read_file(self, file: File | str) -> bytes:
        """The bytes of a file that a turn has sent, as they were then."""
        files = self._service.files
        return b"".join([chunk async for chunk in files.content(await files.get(_id(file)))])

    async def save_file(self, file: File | str, folder: Folder = ".") -> Path:
        """Save such a file under its name, and return its path. Nothing is overwritten."""
        return await self._service.files.on_disk(_id(file), await in_thread(expanded(folder).resolve))

    async def stop(self, turn: Turn | str) -> None:
        """Stop this turn and no other. Harmless once it has ended."""
        await self._service.stop(_id(turn))

    async def decide(
        self,
        turn: Turn | str,
        pending: str | None = None,
        *,
        approve: bool | None = None,
        answer: str | None = None,
        always: bool = False,
    ) -> None:
        """Settle what a turn waits for. `pending` is that request's id, and defaults to the one in the Turn given.

        With an approval, `always` remembers the request's rules. With a denial, `answer` tells the model why.
        """
        _check(approve=(approve, bool | None), answer=(answer, str | None), always=(always, bool))
        pending = pending or (turn.pending.id if isinstance(turn, Turn) and turn.pending else None)
        if pending is None:
            advice = "pass the waiting Turn, or a turn's id and its pending request's id."
            raise ConflictError(f"Nothing to decide: {advice}")
        await self._service.decide(_id(turn), pending, Decision(approve, answer, always))

    async def approvals(self, *, user: str | None = None) -> list[Approval]:
        """What anybody, or `user`, has approved for always, oldest first, with secrets masked."""
        newest_first, _ = await self._for(user).approvals(limit=2**31)
        return newest_first[::-1]

    async def revoke(self, approval: Approval | str) -> None:
        """Forget a remembered approval. The next call that it covered needs approval again."""
        approval = approval.id if isinstance(approval, Approval) else approval
        _check(approval=(approval, str))
        await self._service.revoke(clean(approval))

    async def resume(self, turn: Turn | str) -> Turn:
        """Take over a turn whose process is gone, and `wait` for it."""
        await self._service.resume(_id(turn), can_ask=self._can_ask)
        return await self.wait(turn)

    async def reset(self, session: str, *, user: str | None = None) -> None:
        """Begin a new history under the same name. A turn that is under way is stopped."""
        await self._for(user).reset(clean(session))

    async def delete_user(self, user: str) -> None:
        """Stop a user's turns, and erase all that the store and the home's folders hold of that user."""
        from turnkeeper.features.channels.accounts import allowed_accounts
        from turnkeeper.service.people import People

        _check(user=(user, str))
        engine = self._service.engine
        await People.of(self._service).delete(user, engine.feature_rows(), allowed_accounts(engine.home))

    def on(self, event: str) -> Callable[[L], L]:
        """A decorator: call the function, sync or async, with each such event of every turn."""
        if event not in EVENTS:
            raise ConfigError(f'There is no event named "{event}". The events are {", ".join(EVENTS)}.')

        def register(listener: L) -> L:
            self._listeners.add(event, listener, self._open)
            return listener

        return register

    def _for(self, user: str | None) -> Service:
        _check(user=(user, str | None))
        return self._service.acting_for(user)

    @property
    def _service(self) -> Service:
        if self._open is None:
            raise ConflictError("This runtime is not open. Use it inside `async with Runtime(...) as runtime`.")
        return Service(self._open, Principal.of_user("library", OWNER, self._open.home.users))


def _check(**arguments: tuple[object, type | UnionType]) -> None:
    for name, (value, kind) in arguments.items():
        if not isinstance(value, kind):
            raise InvalidInputError(f"{name} must be {getattr(kind, '__name__', kind)}, not {type(value).__name__}.")


def _id(thing: Turn | File | str) -> str:
    return clean(thing) if isinstance(thing, str) else thing.id


def _paths(files: Paths) -> list[Path]:
    paths = None if isinstance(files, str | bytes) or not isinstance(files, Iterable) else list(files)
    if paths is None or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InvalidInputError('files must be a list of paths, as in files=["report.pdf"].')
    return list(map(expanded, paths))


def engine_for(agent: Agent, home: Home, clock: Clock | None, *, is_gateway: bool = False) -> Engine:
    model = agent.model if isinstance(agent.model, ScriptedModel) else None
    engine = new_engine(home, model=model, clock=clock, is_gateway=is_gateway)
    for function in agent.tools or ():
        if isinstance(function, FunctionTool):
            engine.builder.tools[function.tool.name] = function.configured(home.settings.tools)
    return engine


def options_of(agent: Agent) -> TurnOptions:
    if isinstance(agent.tools, FunctionTool | str):
        raise ConfigError("tools must be a list, also of one tool.")
    for one in agent.tools or ():
        if not isinstance(one, FunctionTool | str):
            raise ConfigError(f"{one!r} is not a tool. Decorate it with @tool, or give the name of a built-in tool.")
    if isinstance(agent.max_steps, int) and agent.max_steps < 1:
        raise ConfigError("max_steps must be 1 or more.")
    chosen = {
        "model": None if isinstance(agent.model, ScriptedModel) else agent.model,
        "instructions": agent.instructions,
        "tools": agent.tools and [one if isinstance(one, str) else one.tool.name for one in agent.tools],
        "approvals": agent.approvals,
        "workspace": agent.workspace and str(expanded(agent.workspace).absolute()),
        "max_steps": agent.max_steps,
        "agent": agent.profile,
    }
    try:
        return msgspec.convert(chosen, TurnOptions)
    except msgspec.ValidationError as error:
        raise ConfigError(f"The Agent has a wrong argument: {error}.") from None
