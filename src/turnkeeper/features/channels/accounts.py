"""Which chat accounts are served, and which user each of them is."""

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.config.users import Space
from turnkeeper.core.people import OWNER
from turnkeeper.features.channels.settings import CHANNELS, ChannelSettings
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import pairings, spaces
from turnkeeper.store.feature_rows import hand_over
from turnkeeper.store.protocol import Db


def allowed_accounts(home: Home, channels: Mapping[str, ChannelSettings] | None = None) -> dict[str, str]:
    """Return the user of each account that the settings allow. The only such account is the owner's."""
    channels = CHANNELS.of(home.settings).configured() if channels is None else channels
    listed = [f"{name}:{str(one).strip()}" for name, settings in channels.items() for one in settings.allowed_users]
    is_alone = len({*listed, *home.users.linked}) == 1
    return {one: OWNER if is_alone and one not in home.users.named else one for one in listed} | home.users.linked


def warnings(home: Home) -> Iterable[str]:
    allowed, channels = allowed_accounts(home), CHANNELS.of(home.settings).configured()
    served = [account for account in allowed if account.partition(":")[0] in channels]
    for account in sorted(allowed.keys() - served):
        yield f"The account {account} is not served, since there is no [channels.{account.partition(':')[0]}]."
    for old, new in _left_behind(home, allowed):
        if new.exists():
            yield f"{old} is from before its account was linked. Move what is wanted to {new}, and delete the rest."
    if len(served) > 1 and not any(map(home.users.is_admin, allowed.values())):
        step = f'Name your own in config.toml, as in [users.owner] accounts = ["{served[0]}"].'
        yield f"Every chat account is a member, with an empty memory and workspace of its own. {step}"


async def follow_accounts(engine: Engine, channel: str, allowed: Mapping[str, str]) -> None:
    """Give each direct chat, and the jobs that were made in it, to the user whose account it is by today's settings.

    An account that was a member of its own also brings its folder, unless its new user has one already.
    """

    async def moves(db: Db) -> list[tuple[str, str]]:
        users = {**await pairings.paired(db), **allowed}
        chats = await spaces.direct_chats(db, channel)
        return sorted((chat, users[account]) for chat, space, account in chats if users.get(account, space) != space)

    async def move(db: Db) -> None:
        for chat, user in await moves(db):
            await hand_over(db, features, chat, user)

    features = engine.feature_rows()
    for old, new in _left_behind(engine.home, allowed):
        if not new.exists():
            with contextlib.suppress(FileNotFoundError):  # Another node has just moved it.
                old.rename(new)
    if await engine.store.read(moves):
        await engine.store.write(move)


def _left_behind(home: Home, allowed: Mapping[str, str]) -> list[tuple[Path, Path]]:
    """The folder that each account has from when it was a member of its own, and the folder of its present user."""
    folders = ([Space(name).folder(home.path) for name in pair] for pair in allowed.items())
    return [(old, new) for old, new in folders if old != new and old.exists()]
