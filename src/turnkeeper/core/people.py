"""How users, groups and their sessions are named.

Everything that is stored belongs to a space, which is one user's or one group's. A user's space has the user's name.
"""

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line

OWNER = "owner"
GROUP = "#"  # begins the name of a group's space, and of no user
_LONGEST_NAME = 256
_SEPARATOR = "\x1f"  # No name holds it, since it is not printable.


def user_name(name: str) -> str:
    """Return the name if a user can have it."""
    if not 0 < len(name) <= _LONGEST_NAME or name != name.strip() or not name.isprintable() or name.startswith(GROUP):
        form = f"1 to {_LONGEST_NAME} printable characters, with no {GROUP} first and no space at either end"
        raise InvalidInputError(f"{one_line(repr(name), 60)} cannot be a user's name. A name is {form}.")
    return name


def session_name(name: str) -> str:
    """Return the name if a session can have it."""
    if not name.strip() or len(name) > _LONGEST_NAME or not name.isprintable():
        raise InvalidInputError(f"A session's name is 1 to {_LONGEST_NAME} printable characters.")
    return name


def user_of(space: str) -> str | None:
    return None if space.startswith(GROUP) else space


def group_of(space: str) -> str | None:
    """The group's chat, as CHANNEL:CHAT."""
    return space.removeprefix(GROUP) if space.startswith(GROUP) else None


def session_key(space: str, name: str) -> str:
    """What the store calls a session that a user has named. Chats, jobs and tasks have names that are unique anyway."""
    return name if space == OWNER else f"{space}{_SEPARATOR}{name}"


def shown_session(key: str) -> str:
    """The session's name, as its user knows it."""
    return key.rpartition(_SEPARATOR)[2]


def unique_session(key: str) -> str:
    """A printable name that differs between users, for hooks and traces: `ada/main`."""
    return key.replace(_SEPARATOR, "/")
