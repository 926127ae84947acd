"""Resolves a path that a model gives to a tool, and finds the approvals needed to read or write it."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from turnkeeper.core.entries import Rule
from turnkeeper.core.text import one_line
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import Access, inside, upward
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.sandbox.settings import expanded
from turnkeeper.tools.protocol import Context, Need, ToolError

# The files that expose a process's environment or memory.
PROCESS_SECRETS = re.compile(r"/proc/.*/(environ|mem)|/proc/kcore")


class Target(Struct, frozen=True):
    path: str  # the real path
    policy: FilePolicy
    needs: tuple[Need, ...]
    in_tmp: bool  # the path was given under /tmp, and resolved into the session's own tmp folder
    is_guarded: bool = False  # against writing


def to_read(name: str, context: Context, sandbox: Sandbox, *, is_one_file: bool = False) -> Target:
    policy = sandbox.policy(context.workspace, context.session, context.space, may_be_stale=is_one_file)
    path, access, in_tmp = _found(name, policy, sandbox)
    if is_one_file and access < Access.READ:  # recheck with a fresh policy: a toolchain may have a new credential
        return to_read(name, context, sandbox)
    # A link in a hidden folder may lead to any plain file. A confined policy follows no such link.
    if access is Access.READ and not (policy.is_confined or policy.is_named(path)):
        spelled = os.path.normpath(os.path.join(policy.workspace, expanded(name, sandbox.environment)))
        access = min(access, policy.reading(spelled))
    return Target(path, policy, (need_to_read(path),) if access <= Access.HIDDEN else (), in_tmp)


def to_write(name: str, context: Context, sandbox: Sandbox) -> Target:
    policy = sandbox.policy(context.workspace, context.session, context.space)
    path, _, in_tmp = _found(name, policy, sandbox)
    access, is_lifted = policy.access(path), policy.is_lifted(path)
    if access is Access.WRITE and not is_lifted and sandbox.surveyor.is_led_to(path, policy.workspace):
        access = Access.GUARDED
    need = Need(why_not_writable(path, access), Rule("write", path), widens=access < Access.READ)
    if policy.is_confined and not policy.is_in_a_writable_folder(path):
        raise ToolError(f"{name[:500]} is read-only here. Write in the workspace.")
    if policy.is_confined and not need.widens:  # A member can have this rule remembered, so it must not serve `paths`.
        need = Need(None, Rule("call", f"write {path}"))
    return Target(path, policy, (need,), in_tmp, is_guarded=need.widens or is_lifted)


def need_to_read(path: str) -> Need:
    return Need(f"it reads {one_line(path)}, which is hidden from tools", Rule("read", path), widens=True)


def why_not_writable(path: str, access: Access) -> str | None:
    match access:
        case Access.PRIVATE | Access.HIDDEN:
            return f"it writes outside the workspace, to {one_line(path)}, which is hidden from tools"
        case Access.GUARDED:
            return f"it changes {one_line(path)}, which programs outside the sandbox run"
        case Access.READ:
            return f"it writes outside the workspace, to {one_line(path)}"
        case Access.WRITE:
            return None


def real_path(name: str, folder: str | Path, resolve: Callable[[str], str] = os.path.realpath) -> str:
    try:
        path = resolve(os.path.join(folder, name))
    except (ValueError, OSError, RecursionError):
        raise ToolError(f"{name[:200]!r} is not a usable path.") from None
    if PROCESS_SECRETS.fullmatch(path):
        raise ToolError(f"{name} holds a process's secrets, so file tools cannot reach it.")
    return path


def named_path(name: str, folder: str, policy: FilePolicy, sandbox: Sandbox) -> str:
    """Resolve a path that the model wrote, as far as the policy lets it see."""
    return real_path(expanded(name, sandbox.environment_for(policy)), folder, policy.resolve)


def out_of_reach(name: str) -> ToolError:
    """The one answer for every path that a confined space cannot see, whether it exists or not."""
    return ToolError(f"{name[:500]} is out of reach. Tools here see only the workspace, skills and system programs.")


def check_hard_links(name: str, status: os.stat_result, home: GuardedHome) -> None:
    """Refuse a hard link to a private file. Call before opening: closing the store's file drops SQLite's locks."""
    if status.st_nlink > 1 and (status.st_dev, status.st_ino) in home.private_inodes():
        raise in_the_home(name)


def in_the_home(name: str) -> ToolError:
    return ToolError(f"{name} is in Turnkeeper's home, where file tools reach only workspace/, skills/ and memories/.")


def _found(name: str, policy: FilePolicy, sandbox: Sandbox) -> tuple[str, Access, bool]:
    path = named_path(name, policy.workspace, policy, sandbox)
    if policy.is_confined:
        in_tmp = policy.in_own_tmp(path) != path and sandbox.kind_for(policy) == "bubblewrap"
        if policy.keeps_secret(path := policy.in_own_tmp(path) if in_tmp else path):
            raise out_of_reach(name)
        return path, policy.reading(path), in_tmp
    if in_tmp := _means_our_tmp(path, policy) and sandbox.kind == "bubblewrap":
        path = real_path(policy.in_own_tmp(real_path(policy.in_own_tmp(path), "/")), "/")  # links there name /tmp too
    if (access := policy.reading(path)) is Access.PRIVATE:
        raise in_the_home(name)
    return path, access, in_tmp


def _means_our_tmp(path: str, policy: FilePolicy) -> bool:
    """Whether `path` means the session's /tmp and not the machine's: the one where more of the path exists wins."""
    if not inside(path, "/tmp") or (own := policy.in_own_tmp(path)) == path:
        return False
    missing, missing_in_ours = (sum(not os.path.lexists(one) for one in upward(whole)) for whole in (path, own))
    is_only_ours = missing == path.count("/") - 1
    return is_only_ours or missing_in_ours < missing or (os.path.isfile(own) and os.path.getsize(own) > 0)
