"""The steps of an import, in the order in which they depend on each other."""

import contextlib

from msgspec.structs import replace

from turnkeeper.app.wiring import FEATURES, load_home, new_engine
from turnkeeper.commandline.opening import open_store
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.features.hermes import (
    approvals,
    channels,
    files,
    jobs,
    models,
    services,
    settings,
    skills,
    tasks,
    variables,
)
from turnkeeper.features.hermes.databases import Snapshot, snapshot_of
from turnkeeper.features.hermes.history import History, sessions_in
from turnkeeper.features.hermes.move import Json, Move
from turnkeeper.features.hermes.people import Chats, People
from turnkeeper.features.hermes.toolsets import Toolsets, move_default_tools
from turnkeeper.service.principal import Principal
from turnkeeper.service.records import Records
from turnkeeper.store import pairings
from turnkeeper.system.clock import SystemClock

_RUN_OTHER_CODE = ("plugins", "mcp", "tracing")


async def move_everything(move: Move) -> None:
    with contextlib.ExitStack() as stack:
        state: Snapshot | None = None
        sessions, chats = list[Json](), Chats([])
        with move.attempt("history", "state.db"):
            if (move.source / "state.db").exists():
                state = stack.enter_context(snapshot_of(move.source / "state.db"))
                rows = sessions_in(state)
                sessions, chats = rows, Chats(rows)
        copied = variables.copy_variables(move)
        toolsets = _move_settings_and_files(move, chats)
        await _move_records(move, chats, toolsets, state, sessions)
    variables.report_variables(move, copied)


def _move_settings_and_files(move: Move, chats: Chats) -> Toolsets:
    models.move_models(move)
    services.move_search(move)
    services.move_transcription(move)
    settings.move_mcp_servers(move)
    settings.move_other_settings(move)
    variables.move_passthrough(move)
    approvals.move_approvals(move)
    tools = new_engine(move.imported, names=[name for name in FEATURES if name not in _RUN_OTHER_CODE]).builder.tools
    toolsets = Toolsets(move, list(tools))
    move_default_tools(move, toolsets)
    channels.move_channels(move, toolsets, chats)
    files.move_files(move)
    skills.move_skills(move, tools)
    return toolsets


async def _move_records(
    move: Move, chats: Chats, toolsets: Toolsets, state: Snapshot | None, sessions: list[Json]
) -> None:
    listed = jobs.listed_jobs(move)
    if not (listed or sessions or tasks.boards(move)):
        return
    # Hermes' secrets are sealed wherever its conversations quote them, even those that did not move.
    home = replace(load_home(), secrets=move.imported.secrets | move.secrets)
    has_store = not move.dry_run or home.settings.store.url or (home.path / "state.db").exists()
    async with open_store(home) if has_store else contextlib.nullcontext() as store:
        paired = await store.read(pairings.paired) if store else {}
        users = {account: home.users.known_as(user) for account, user in paired.items()}
        people = People(chats, users | allowed_accounts(move.imported))
        await jobs.move_jobs(move, listed, people, toolsets, store)
        await tasks.move_tasks(move, people, toolsets, store)
        with move.attempt("history", "state.db"):
            if state:
                records = Records(home, store, SystemClock(), Principal("cli")) if store else None
                await History(move, state, people, records).move(sessions)
