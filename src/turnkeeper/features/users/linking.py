"""An account that was a member of its own, and is now linked to a user, brings that user all that it had."""

import itertools
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.config.users import Space
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import pairings, transfers

log = logging.getLogger(__name__)


async def merge_linked_accounts(engine: Engine) -> None:
    """The only allowed account may be the owner's by accident, so only a link that somebody has made counts."""
    home, store = engine.home, engine.store
    allowed, paired = allowed_accounts(home), await store.read(pairings.paired)
    links = {account: user for account, user in paired.items() if account not in allowed} | home.users.linked
    links = {account: user for account, user in links.items() if account != user}
    for old, new in _folders(home, links):
        try:
            shutil.move(old, _place_in(new, old.name) if new.exists() else new)
        except OSError as error:
            if old.exists():  # Otherwise another node has just moved it.
                log.warning("%s could not be moved into %s, and is tried again at the next start: %s", old, new, error)
    for account, user in links.items():
        if await store.read(transfers.has_things, account):
            await store.write(transfers.merge_user, engine.feature_rows(), account, user)


def _place_in(folder: Path, name: str) -> Path:
    """A user who has a folder already finds the account's folder in their workspace."""
    (workspace := folder / "workspace").mkdir(exist_ok=True)
    places = (workspace / f"from-{name}{f'-{n}' if n else ''}" for n in itertools.count())
    return next(place for place in places if not os.path.lexists(place))


def warnings(home: Home) -> Iterator[str]:
    unlinked = {account: user for account, user in allowed_accounts(home).items() if account not in home.users.linked}
    for old, new in _folders(home, unlinked):
        yield f"{old} is from when its account was a member. Move what is wanted to {new}, and delete the rest."


def _folders(home: Home, links: Mapping[str, str]) -> list[tuple[Path, Path]]:
    """The folder that an account has from when it was a member of its own, and the folder of its present user."""
    pairs = ([Space(name).folder(home.path) for name in link] for link in links.items())
    return [(old, new) for old, new in pairs if old != new and old.exists()]
