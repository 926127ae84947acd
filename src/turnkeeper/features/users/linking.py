"""An account that was a member of its own, and is now linked to a user, brings that user all that it had."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.config.users import Space
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import pairings, transfers


async def merge_linked_accounts(engine: Engine) -> None:
    """The only allowed account may be the owner's by accident, so only a link that somebody has made counts."""
    home, store = engine.home, engine.store
    allowed, paired = allowed_accounts(home), await store.read(pairings.paired)
    links = {account: user for account, user in paired.items() if account not in allowed} | home.users.linked
    links = {account: user for account, user in links.items() if account != user}
    for old, new in _folders(home, links):
        if not new.exists():
            with contextlib.suppress(FileNotFoundError):  # Another node has just moved it.
                old.rename(new)
    for account, user in links.items():
        if await store.read(transfers.has_things, account):
            await store.write(transfers.merge_user, engine.feature_rows(), account, user)


def warnings(home: Home) -> Iterator[str]:
    for old, new in _folders(home, allowed_accounts(home)):
        if new.exists():
            yield f"{old} is from before its account was linked. Move what is wanted to {new}, and delete the rest."


def _folders(home: Home, links: Mapping[str, str]) -> list[tuple[Path, Path]]:
    """The folder that an account has from when it was a member of its own, and the folder of its present user."""
    pairs = ([Space(name).folder(home.path) for name in link] for link in links.items())
    return [(old, new) for old, new in pairs if old != new and old.exists()]
