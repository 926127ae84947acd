"""Which chat accounts are served, and which user each of them is."""

import logging
from collections.abc import Iterable, Mapping

from turnkeeper.config.home import Home
from turnkeeper.core.people import OWNER
from turnkeeper.features.channels.settings import CHANNELS, ChannelSettings
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import pairings, spaces
from turnkeeper.store.protocol import Db

log = logging.getLogger(__name__)


def allowed_accounts(home: Home, channels: Mapping[str, ChannelSettings] | None = None) -> dict[str, str]:
    """Return the user of each account that the settings allow. The only such account is the owner's."""
    channels = CHANNELS.of(home.settings).configured() if channels is None else channels
    listed = [f"{name}:{str(one).strip()}" for name, settings in channels.items() for one in settings.allowed_users]
    is_alone = len({*listed, *home.users.linked}) == 1
    return {one: OWNER if is_alone and one not in home.users.named else one for one in listed} | home.users.linked


async def user_of(db: Db, allowed: Mapping[str, str], account: str) -> str | None:
    return allowed.get(account) or await pairings.user_of(db, account)


def warnings(home: Home) -> Iterable[str]:
    allowed, channels = allowed_accounts(home), CHANNELS.of(home.settings).configured()
    served = [account for account in allowed if account.partition(":")[0] in channels]
    for account in sorted(allowed.keys() - served):
        yield f"The account {account} is not served, since there is no [channels.{account.partition(':')[0]}]."
    if len(served) > 1 and not any(map(home.users.is_admin, allowed.values())):
        step = f'Name your own in config.toml, as in [users.owner] accounts = ["{served[0]}"].'
        yield f"Every chat account is a member, with an empty memory and workspace of its own. {step}"


async def hand_over_chats(engine: Engine, allowed: Mapping[str, str]) -> None:
    """Give each direct chat, and the jobs that were made in it, to the user whose account it is by today's settings."""

    async def moves(db: Db) -> dict[str, str]:
        users = {**await pairings.paired(db), **allowed}
        chats = await spaces.direct_chats(db)
        return {
            chat: user
            for chat, held in chats.items()
            if (user := users.get(held.account or "", held.space)) != held.space
        }

    async def hand_over(db: Db) -> None:
        for chat, user in sorted((await moves(db)).items()):
            await spaces.move(db, chat, user)
            for feature in engine.feature_rows():
                await feature.hand_over(db, chat, user)

    if await engine.store.read(moves):
        await engine.store.write(hand_over)
