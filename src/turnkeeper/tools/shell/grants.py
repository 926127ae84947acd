"""What a command asks for beyond the sandbox: hosts and paths."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Rule
from turnkeeper.core.text import one_line
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.paths import Access, child, inside, upward
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.sandbox.settings import expanded
from turnkeeper.tools.paths import in_the_home, named_path, need_to_read, out_of_reach, real_path, why_not_writable
from turnkeeper.tools.protocol import Need, ToolError
from turnkeeper.tools.shell.command import Command
from turnkeeper.tools.shell.risk import Review
from turnkeeper.tools.showing import located, quoted

_READ_ONLY = ":ro"


class _Path(Struct, frozen=True):
    name: str  # as the model wrote it
    real: str
    access: Access
    is_new: Literal["file", "folder"] | None = None  # what to create first: only existing paths can be granted
    stands_for: str | None = None  # the new path that was asked for, when `real` is its nearest existing folder
    entry: str | None = None  # the hidden or guarded name that was asked for: a link to `real`, or the new path


class Grants(Struct, frozen=True):
    """The requested hosts and paths, without those that the sandbox already allows."""

    hosts: tuple[str, ...] = ()
    paths: tuple[_Path, ...] = ()

    def widen(self, policy: FilePolicy) -> FilePolicy:
        return policy.granting({path.real: path.access for path in self.paths}) if self.paths else policy

    @property
    def entries(self) -> tuple[str, ...]:
        return tuple(path.entry for path in self.paths if path.entry)

    def needs(self, policy: FilePolicy) -> Iterator[Need]:
        yield from (Need(f"it reaches {host}", Rule("host", host), widens=True) for host in self.hosts)
        for path in self.paths:
            why = why_not_writable(path.real, min(policy.access(path.real), Access.READ))
            to_write = Need(why, Rule("write", path.real), widens=True)
            yield to_write if path.access is Access.WRITE else need_to_read(path.real)
            if path.stands_for and path.entry:
                why = why_not_writable(path.entry, policy.access(path.entry))
                yield Need(why, Rule("write", path.entry), widens=True)

    def shown(self, folder: str) -> Iterator[str]:
        yield from map(hosts.opening, self.hosts)
        for path in self.paths:
            verb = "read and write" if path.access is Access.WRITE else "read"
            if path.stands_for:
                yield f"May {verb} {quoted(path.real)}, to make {quoted(path.stands_for)}"
            else:
                yield f"May {verb} {located(path.name, path.real, folder)}"

    @contextlib.contextmanager
    def made(self, policy: FilePolicy) -> Iterator[None]:
        """Create the new paths. A member's paths could not be examined before approval, so that is done here."""
        for one in self.paths if policy.is_confined else ():
            if os.path.realpath(one.real) != one.real or (
                policy.keeps_secret(one.real) and not os.path.exists(one.real)
            ):
                raise ToolError(f"paths has {one_line(one.name)!r}, which does not exist or goes through a link.")
        with contextlib.ExitStack() as undo:
            for path, kind in ((Path(one.real), one.is_new) for one in self.paths if one.is_new):
                for new in [above for above in (*reversed(path.parents), path) if not above.exists()]:
                    (new.touch if new == path and kind == "file" else new.mkdir)()
                    undo.callback(_remove_if_unused, new, new.stat().st_mtime_ns)
            yield


def granted(call: Command, folder: str, policy: FilePolicy, sandbox: Sandbox, review: Callable[[], Review]) -> Grants:
    """Validate the call's `hosts` and `paths`, and return those that need a grant. Raises ToolError."""
    if call.hosts and sandbox.settings.network is False:
        raise ToolError("The user has turned the network off for commands, so no host can be asked for.")
    named = list(dict.fromkeys(map(_host, call.hosts))) if sandbox.settings.network == "ask" else []
    if sandbox.settings.network is True and policy.is_confined:
        named = list(filter(_is_private, dict.fromkeys(map(_host, call.hosts))))
    paths = [_path(name, folder, policy, sandbox) for name in dict.fromkeys(call.paths)]
    unlisted = (host for host in named if not hosts.covered(host, sandbox.listed.hosts))
    usable = (_usable(path, policy, review) for path in paths if not _is_allowed(path, policy))
    return Grants(tuple(unlisted), tuple(usable))


def _usable(path: _Path, policy: FilePolicy, review: Callable[[], Review]) -> _Path:
    """Plan to create a missing path first, if the command would not mind. Otherwise ask for its nearest folder."""
    if policy.keeps_secret(path.real):
        return path
    nearest = next(one for one in upward(path.real) if os.path.lexists(one))
    if nearest == path.real or policy.is_in_a_writable_folder(path.real):
        return path
    if path.real in (known := review()).files:
        return replace(path, is_new="file")
    if path.real in known.filled or path.name.endswith("/") or nearest == "/tmp":
        return replace(path, is_new="folder")
    entry = path.real if policy.access(path.real) < Access.READ else None
    return replace(path, real=nearest, stands_for=path.real, entry=entry)


def _host(text: str) -> str:
    try:
        return str(hosts.of_url(text) if re.match(r"\w+://", text) else hosts.parse(text))
    except ValueError as error:
        raise ToolError(f"hosts has {one_line(text)!r}. {error}") from None


def _is_private(text: str) -> bool:
    from turnkeeper.sandbox.routes import is_open_to_all

    host = hosts.parse(text)
    return host.is_loopback or (host.address is not None and not is_open_to_all(host))


def _path(text: str, folder: str, policy: FilePolicy, sandbox: Sandbox) -> _Path:
    name = text.removesuffix(_READ_ONLY)
    real, access = named_path(name, folder, policy, sandbox), Access.WRITE if name == text else Access.READ
    if policy.reading(real) is Access.PRIVATE:
        raise out_of_reach(name) if policy.is_confined else in_the_home(name)
    if not name or real == "/tmp" or any(inside(real, one) for one in ("/proc", "/sys", "/dev")):
        advice = "Name what is in it, or set unsandboxed."
        raise ToolError(f"paths has {one_line(text)!r}, which cannot be opened. {advice}")
    if policy.keeps_secret(real):
        return _Path(name, real, access)
    if not os.path.lexists(real) and (access is Access.READ or re.search(r"[*?$]", name)):
        raise ToolError(f"paths has {one_line(text)!r}, which does not exist. Patterns and variables are not expanded.")
    above, last = os.path.split(expanded(name, sandbox.environment_for(policy)).rstrip("/"))
    link = child(real_path(above, folder, policy.resolve), last)
    is_kept = access is Access.WRITE and os.path.islink(link) and policy.access(link) < Access.READ
    return _Path(name, real, access, entry=link if is_kept else None)


def _is_allowed(path: _Path, policy: FilePolicy) -> bool:
    if policy.keeps_secret(path.real):
        return False
    if path.real in policy.listed:
        return policy.listed[path.real] >= path.access
    if os.path.exists(path.real) and (Path(path.real).is_socket() or policy.in_own_tmp(path.real) != path.real):
        return False
    access = policy.access(path.real)
    return access is Access.WRITE or (path.access is Access.READ and access > Access.HIDDEN)


def _remove_if_unused(path: Path, made_at: int) -> None:
    with contextlib.suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif (status := path.lstat()).st_mtime_ns == made_at and not status.st_size:
            path.unlink()
