"""What the model is told of the sandbox: what it refused, and how to ask for that."""

import os
import re
from collections.abc import Iterator

import msgspec

from turnkeeper.core.text import one_line
from turnkeeper.host.threads import in_thread
from turnkeeper.sandbox.guarded import SET_ASIDE
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.listeners import listeners_here
from turnkeeper.sandbox.paths import Access, upward
from turnkeeper.sandbox.runs import Findings
from turnkeeper.sandbox.settings import expanded
from turnkeeper.tools.shell.harm import Bounds

_DENIED = re.compile(
    r"read-only file system|permission denied|resource busy|no such file|not found|EROFS|EACCES|ENOENT|cannot connect"
    r"|does not exist|could not (open|write|lock)|unable to (open|access|write)",
    re.IGNORECASE,
)
_NOT_WRITTEN = re.compile(r"read-only file system|permission denied|resource busy|EROFS|EACCES", re.IGNORECASE)
_NO_CONNECTION = re.compile(r"connection refused|ECONNREFUSED|(failed|couldn't|could not|can't) (to )?connect", re.I)
_NO_ROUTE = re.compile(r"could not resolve host|name resolution|network is unreachable|EAI_AGAIN|ENETUNREACH", re.I)
_NO_KEY = re.compile(r"gpg failed to sign|failed to write commit object|could not read Username|\(publickey", re.I)
_PATH = re.compile(r"[\w~@%+./-]*[\w/]")
_MOST_LINES, _MOST_PATHS = 50, 5
_APPROVAL = "A person is asked to approve that."


def of_the_findings(found: Findings, bounds: Bounds) -> Iterator[str]:
    if found.refused:
        yield _ask_for_hosts(found.refused, bounds)
    yield from found.failures
    if found.set_aside:
        paths = found.set_aside[:_MOST_PATHS]
        yield (
            f"Programs outside the sandbox run {', '.join(map(one_line, paths))}, so the change was taken back, and "
            f"kept with the suffix {SET_ASIDE}. If the user wants it, make it with write_file, which asks them."
        )
    for port, outer in found.servers.items():
        yield f"The user can open the server on port {port} at http://localhost:{outer}."


async def of_the_output(
    output: str, command: str, folder: str, bounds: Bounds, environment: dict[str, str]
) -> list[str]:
    """The kernel's refusals show only as a program's own complaints."""
    notes = list(_of_files(output, folder, bounds, environment))
    if _NO_CONNECTION.search(output) and (ports := await _hosts_ports(f"{command} {output}")):
        notes.append(f"Commands have a loopback of their own. {_ask_for_hosts(ports, bounds)}")
    if _NO_ROUTE.search(output):
        how = "Only what obeys HTTPS_PROXY can reach a host; for ssh and the like, set unsandboxed=true."
        notes.append(f"{how} {_APPROVAL}" if bounds.has_network else "The user has turned the network off.")
    if _NO_KEY.search(output):
        notes.append(f"The user's keys and sign-ins are hidden. To use them, set unsandboxed=true. {_APPROVAL}")
    return notes


def _ask_for_hosts(hosts: list[Host], bounds: Bounds) -> str:
    refused = f"The sandbox refused {', '.join(map(str, hosts))}."
    if not bounds.has_network:
        return f"{refused} The user has turned the network off."
    return f"{refused} If that is needed, run the command again with hosts={_json(list(map(str, hosts)))}. {_APPROVAL}"


async def _hosts_ports(text: str) -> list[Host]:
    named = {int(number) for number in re.findall(r"\b\d{2,5}\b", text)}
    ports = {listener.port for listener in await in_thread(listeners_here)} & named
    return [Host("127.0.0.1", port) for port in sorted(ports)[:_MOST_PATHS]]


def _of_files(output: str, folder: str, bounds: Bounds, environment: dict[str, str]) -> Iterator[str]:
    lines = [line[:1000] for line in output.splitlines() if _DENIED.search(line)][:_MOST_LINES]
    wanted: dict[str, None] = {}
    for line in lines:
        for word in _PATH.findall(line):
            if "/" in word or word.startswith("."):
                path = os.path.realpath(os.path.join(folder, expanded(word, environment)))
                wanted |= dict.fromkeys(_to_ask_for(path, bool(_NOT_WRITTEN.search(line)), bounds))
    if bounds.kind == "landlock" and any("/tmp/" in line for line in lines if _NOT_WRITTEN.search(line)):
        yield "On this machine commands cannot use /tmp. Use $TMPDIR, which the session's commands share."
    if wanted:
        paths = _json(list(wanted)[:_MOST_PATHS])
        yield f"The sandbox kept it from some files. If they are needed, run it again with paths={paths}. {_APPROVAL}"
    elif any("read-only file system" in line.lower() for line in lines):
        yield f"Only the workspace is writable in the sandbox. To write elsewhere, name the place in paths. {_APPROVAL}"


def _to_ask_for(path: str, was_not_written: bool, bounds: Bounds) -> Iterator[str]:
    policy = bounds.policy
    if policy.reading(path) is Access.PRIVATE or path.startswith(("/proc/", "/sys/", "/dev/")) or path == "/tmp":
        return
    is_in_the_hosts_tmp = policy.in_own_tmp(path) != path
    if os.path.exists(path) and (policy.reading(path) is Access.HIDDEN or is_in_the_hosts_tmp or _is_a_socket(path)):
        yield path if _is_a_socket(path) or (was_not_written and not os.path.isfile(path)) else f"{path}:ro"
    elif was_not_written and not is_in_the_hosts_tmp and policy.access(path) is not Access.WRITE:
        nearest = next(one for one in upward(path) if os.path.exists(one))
        is_a_program = os.path.isfile(path) and os.access(path, os.X_OK) and policy.access(path) is Access.READ
        yield from [path] if os.access(nearest, os.W_OK) and not is_a_program else []


def _is_a_socket(path: str) -> bool:
    return not (os.path.isfile(path) or os.path.isdir(path))


def _json(value: list[str]) -> str:
    return msgspec.json.encode([one_line(one, 500) for one in value]).decode()
