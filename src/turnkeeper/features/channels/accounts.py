"""Which chat accounts are served, and which user each of them is."""

from collections.abc import Iterable, Mapping

from turnkeeper.config.home import Home
from turnkeeper.core.people import OWNER
from turnkeeper.features.channels.settings import CHANNELS, ChannelSettings
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.store import deleted_chats, deleted_users, pairings, spaces, transfers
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
    if len(served) > 1 and not any(map(home.users.is_admin, allowed.values())):
        step = f'Name your own in config.toml, as in [users.owner] accounts = ["{served[0]}"].'
        yield f"Every chat account is a member, with an empty memory and workspace of its own. {step}"


class Accounts:
    """One channel's accounts, in a running gateway. `allowed` is as the settings were at its start."""

    def __init__(self, engine: Engine, channel: str, allowed: Mapping[str, str]) -> None:
        self._engine, self._channel = engine, channel
        self.allowed = {account: user for account, user in allowed.items() if account.startswith(f"{channel}:")}
        self._deletions_at_start = 0

    async def user_of(self, account: str) -> str | None:
        async def unless_deleted(db: Db, user: str | None) -> str | None:
            """The settings still name a user who has been deleted since the start."""
            return (
                user if user and not await deleted_users.is_deleted_since(db, user, self._deletions_at_start) else None
            )

        async def read(db: Db) -> str | None:
            if user := await unless_deleted(db, self.allowed.get(account)):
                return user
            paired = await pairings.user_of(db, account)
            return paired and (await unless_deleted(db, self._engine.home.users.linked.get(paired)) or paired)

        if self.allowed.get(account) == OWNER:
            return OWNER
        return await retry_on_outage(lambda: self._engine.store.read(read))

    async def open(self) -> None:
        """Give each account's chats and turns to its user by today's settings. A chat with no user is closed."""
        store, features = self._engine.store, self._engine.feature_rows()
        self._deletions_at_start = await store.read(deleted_users.count)
        paired, known_as = await store.read(pairings.paired), self._engine.home.users.known_as
        users = {account: known_as(user) for account, user in paired.items()} | self.allowed
        await store.write(deleted_chats.serve_only, self._channel, users)
        for chat, space, account, is_closed in await store.read(spaces.direct_chats, self._channel):
            if users.get(account, space) != space:
                await store.write(transfers.hand_over, features, chat, users[account])
            if bool(is_closed) == (account in users):
                await store.write(spaces.set_closed, chat, account not in users)
        for account in await store.read(transfers.senders_in_groups, self._channel):
            if (user := users.get(account, account)) != OWNER:
                await store.write(transfers.give_group_turns, account, OWNER, user)
        for account, user in self.allowed.items():
            if user == OWNER and await store.read(transfers.has_things, account):  # It was a member for a time.
                await store.write(transfers.give_group_turns, account, account, OWNER)
