"""What `config.toml` says of each user, and where each space keeps its files."""

import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnkeeper.config.settings.users import UserSettings
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.files import safe_name
from turnkeeper.core.people import OWNER, group_of, user_name
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line

ALL_MEMBERS = "*"
USERS_FOLDER, GROUPS_FOLDER = "users", "groups"
_NO_TABLE = UserSettings()
INBOX = "inbox"  # in a workspace: the files that were sent in chats
QUOTED = "q"  # follows the sender's mark, for a file of a message that they replied to or forwarded


def inbox_path(digest: str, filename: str, mark: str = "") -> str:
    """Where a message's file is saved in the workspace. `digest` keeps files of one name apart."""
    return f"{INBOX}/{mark}{digest[:8]}-{safe_name(filename)}"


def senders_mark(user: str) -> str:
    """Begins the name of each file that the user sends in a group, so that deleting the user finds the file."""
    return hashlib.sha256(user.encode()).hexdigest()[:10] + "-"


class Space(Struct, frozen=True):
    """One user's or one group's part of the home. Its folder holds `memories/`, `skills/` and `workspace/`."""

    name: str = OWNER
    is_confined: bool = False  # its tools may reach nothing outside the folder, as for a member or a group

    def folder(self, home: Path) -> Path:
        if self.name == OWNER:
            return home
        group = group_of(self.name)
        return home / (GROUPS_FOLDER if group else USERS_FOLDER) / _folder_name(group or self.name)

    def workspace(self, home: Path) -> Path:
        return self.folder(home) / "workspace"


class Users:
    """The constructor raises ConfigError for a wrong table."""

    def __init__(self, tables: Mapping[str, UserSettings], profiles: Collection[str]) -> None:
        self.named = {name: table for name, table in tables.items() if name != ALL_MEMBERS}
        self.linked: dict[str, str] = {}  # users, by their accounts
        self.admins = tuple(dict.fromkeys([OWNER, *(name for name, table in tables.items() if table.role == "admin")]))
        self._default = tables.get(ALL_MEMBERS, _NO_TABLE)
        self._settings = {name: _over(self._default, name, table) for name, table in self.named.items()}
        for name, table in tables.items():
            try:
                _check(name, table, profiles)
                self._link(name, table)
            except InvalidInputError as error:
                raise ConfigError(f"config.toml: [users.{one_line(name, 60)}]: {error}") from None

    def _link(self, name: str, table: UserSettings) -> None:
        for account in table.accounts:
            if not re.fullmatch(r"[a-z][a-z0-9_-]*:\S+", account):
                advice = 'Write CHANNEL:ID with no spaces, as in "telegram:42".'
                raise InvalidInputError(f"accounts has {one_line(repr(account), 80)}. {advice}")
            if (other := self.linked.setdefault(account, name)) != name:
                raise InvalidInputError(f"the account {account} is also in [users.{other}]. Keep it in one table.")
            if account != name and account in self.named:
                raise InvalidInputError(f"the account {account} also has a table of its own. Keep one of the two.")

    def settings(self, user: str) -> UserSettings:
        return self._settings.get(user, _NO_TABLE if user == OWNER else self._default)

    def forget(self, user: str) -> None:
        """From now on, treat the name as one that has no table."""
        del self._settings[user]
        self.admins = tuple(admin for admin in self.admins if admin != user)

    def is_admin(self, user: str) -> bool:
        return user == OWNER or self.settings(user).role == "admin"

    def known_as(self, name: str) -> str:
        """The user whom a name, or one of their accounts, stands for. Raises InvalidInputError."""
        return self.linked.get(name) or user_name(name)

    def space(self, options: TurnOptions) -> Space:
        return Space(options.space, is_confined=bool(options.group) or not self.is_admin(options.user))


def _over(default: UserSettings, name: str, table: UserSettings) -> UserSettings:
    """A member's table takes from the default table what it does not set."""
    if name == OWNER or table.role == "admin":
        return table
    return replace(default, **{key: value for key, value in asdict(table).items() if value != getattr(_NO_TABLE, key)})


def _check(name: str, table: UserSettings, profiles: Collection[str]) -> None:
    user_name(name)
    if name == OWNER and table.role == "member":
        raise InvalidInputError("the owner cannot be a member. Remove role, or give the user another name.")
    if name == ALL_MEMBERS and (table.role == "admin" or table.accounts):
        raise InvalidInputError("this table is for all members, so it takes no accounts and cannot make admins.")
    if table.agent is not None and table.agent not in profiles:
        advice = did_you_mean(table.agent, profiles) or "Add its [agents.NAME] table."
        raise InvalidInputError(f"agent names no profile. {advice}")
    if table.timezone:
        from turnkeeper.config import zones

        zones.zone(table.timezone)


def _folder_name(name: str) -> str:
    """A name that is safe on every filesystem, and that no other name gets, even where letter case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:24]
    return f"{readable or 'user'}.{hashlib.sha256(name.encode()).hexdigest()[:16]}"
