"""The part of the door that deals with users themselves: their keys, their pairing and their deletion."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from msgspec import Struct

from turnkeeper.config.home import Home
from turnkeeper.config.users import Space
from turnkeeper.core.errors import InvalidInputError, NotAllowedError, NotFoundError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.redaction.log_files import blank_in_logs
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.service.principal import Principal
from turnkeeper.service.records import Records
from turnkeeper.store import api_keys, deleted_users, erasure, ledger, pairings, restores, spaces, transfers
from turnkeeper.store.api_keys import ApiKey, NewKey
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.pairings import Pairing
from turnkeeper.store.protocol import Store
from turnkeeper.system.clock import Clock
from turnkeeper.system.threads import in_thread

if TYPE_CHECKING:
    from turnkeeper.service.service import Service


class User(Struct, frozen=True):
    name: str
    role: Literal["owner", "admin", "member"]
    accounts: list[str]
    agent: str | None
    timezone: str | None
    folder: str  # in the home


class Erased(Struct, frozen=True):
    user: str
    sessions: int
    turns: int  # including those in groups
    is_scrubbed: bool  # False while another process's reading keeps text in the write-ahead log, or a blob is left


class People:
    def __init__(self, home: Home, store: Store, clock: Clock, principal: Principal) -> None:
        self._home, self._store, self._clock, self._who = home, store, clock, principal

    @classmethod
    def of(cls, service: "Service") -> Self:
        return cls(service.engine.home, service.engine.store, service.engine.clock, service.principal)

    async def create_key(self, user: str, allowed: Mapping[str, str]) -> NewKey:
        """A member cannot make a key, or revoking a stolen one would not shut the thief out."""
        self._check_is_admin()
        return await self._store.write(api_keys.create, await self._user_named(user, allowed), self._clock.now())

    async def keys(self, limit: int, after: int | None = None) -> tuple[list[ApiKey], int | None]:
        return await self._store.read(api_keys.listed, self._who.scope, limit, after)

    async def revoke_key(self, key_id: str) -> ApiKey:
        """Returns once no gateway takes the key."""
        revoked = await self._store.write(api_keys.revoke, key_id, self._who.scope)
        await asyncio.sleep(api_keys.LEASE_SECONDS)
        return revoked

    async def users(self, allowed: Mapping[str, str]) -> list[User]:
        """Everybody whom the settings or the store know, by name. `allowed` has the settings' users, by account."""
        self._check_is_admin()
        accounts = await self._accounts(allowed)
        names = {OWNER, *self._home.users.named, *accounts, *await self._store.read(spaces.users)}
        return [self._user(name, accounts.get(name, [])) for name in sorted(names)]

    async def me(self, allowed: Mapping[str, str]) -> User:
        return self._user(self._who.user, (await self._accounts(allowed)).get(self._who.user, []))

    async def pairings(self) -> list[Pairing]:
        self._check_is_admin()
        return await self._store.read(pairings.waiting, self._clock.now())

    async def approve(self, code: str, user: str | None) -> User:
        """Serve the account that was given this code, as `user` or else as a member of its own."""
        account, name = await Records(self._home, self._store, self._clock, self._who).pair(code, user)
        return self._user(name, [account])

    async def unpair(self, account: str, allowed: Mapping[str, str]) -> None:
        """Stop serving a paired account. What it has stored stays."""
        self._check_is_admin()
        if account in allowed:
            raise InvalidInputError(f"config.toml allows {account}. Remove it there, and restart the gateway.")
        await self._store.write(pairings.unpair, account)

    async def are_suspended(self) -> bool:
        return await self._store.read(restores.is_anybody_suspended, self._home.users.named)

    async def resume(self) -> bool:
        """Serve everybody again after a restore. Returns False if nobody was suspended."""
        self._check_is_admin()
        return await self._store.write(restores.resume_users)

    async def delete(self, user: str, features: Sequence[FeatureRows], allowed: Mapping[str, str]) -> Erased:
        """Erase a user, also under the name that each of their accounts had before it was linked."""
        self._check_is_admin()
        if (known := await self._user_named(user, allowed)) != user:
            raise InvalidInputError(
                f"{user} is an account of {known}. Give that name to erase that user, or unpair it."
            )
        if user == OWNER:
            raise InvalidInputError("The owner cannot be deleted. To erase everything, delete the home and the store.")
        accounts = (await self._accounts(allowed)).get(user, [])
        names = list(dict.fromkeys([user, *accounts]))
        folders = [Space(name).folder(self._home.path) for name in names]
        has_traces = any(folder.exists() for folder in folders) or await self._store.read(ledger.has_spent, user)
        has_traces = has_traces or await self._store.read(transfers.has_things, user)
        chats = [chat for name in names for chat in await self._store.read(spaces.direct_chats_of, name)]
        if is_in_the_settings := user in (*self._home.users.named, *allowed.values()):
            await self._store.write(deleted_users.add, user)
        ways_in = sum([await self._store.write(erasure.shut_out, name) for name in names])
        if ways_in or is_in_the_settings:
            await asyncio.sleep(api_keys.LEASE_SECONDS)
        sessions, turns, files = list[str](), 0, GuardedHome(self._home.path)
        for name in names:
            deleted, count = await erasure.erase(self._store, self._clock, name, features)
            await in_thread(files.erase_tmp, deleted)
            sessions, turns = sessions + deleted, turns + count
        if is_known := is_in_the_settings or has_traces or ways_in or sessions or turns:
            strangers = [f"user {account.partition(':')[2]}" for account in accounts]  # as the log names one
            logged = [*names, *strangers, *chats, *(folder.name for folder in folders)]
            await in_thread(blank_in_logs, self._home.path, logged)
        for name in names:
            await in_thread(files.erase_sent_files, name)
            await in_thread(files.erase_space, Space(name))
        is_swept = await Blobs(self._home, self._store).sweep()
        if not is_known:
            raise NotFoundError(f"There is no user {one_line(user, 80)}. List the users to see their names.")
        return Erased(user, len(sessions), turns, await self._store.scrub() and is_swept)

    async def _user_named(self, name: str, allowed: Mapping[str, str]) -> str:
        """An account's name stands for its user."""
        name = self._home.users.known_as(name)
        return allowed.get(name) or await self._store.read(pairings.user_of, name) or name

    async def _accounts(self, allowed: Mapping[str, str]) -> dict[str, list[str]]:
        accounts: dict[str, list[str]] = {}
        for account, user in {**await self._store.read(pairings.paired), **allowed}.items():
            accounts.setdefault(self._home.users.known_as(user), []).append(account)
        return accounts

    def _user(self, name: str, accounts: list[str]) -> User:
        users, settings = self._home.users, self._home.users.settings(name)
        role: Literal["owner", "admin", "member"] = "admin" if users.is_admin(name) else "member"
        return User(
            name,
            "owner" if name == OWNER else role,
            accounts,
            settings.agent,
            settings.timezone or None,
            str(Space(name).folder(Path())),
        )

    def _check_is_admin(self) -> None:
        if not self._who.is_admin:
            raise NotAllowedError("Only an admin can do that.")
