"""The notes that tell the model what the sandbox refused, and how to ask for access."""

import os
import re
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from turnkeeper.core.text import one_line
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.listeners import listeners_here
from turnkeeper.sandbox.paths import Access, inside, parent, upward
from turnkeeper.sandbox.runs import Findings
from turnkeeper.sandbox.settings import expanded
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.programs import LOOKS
from turnkeeper.tools.shell.risk import Review

# A refusal by the kernel is visible to us only in the program's own error messages.
_NOT_WRITTEN = re.compile(r"read-only file system|permission denied|resource busy|EROFS|EACCES", re.IGNORECASE)
_READ_ONLY = re.compile(r"read-only file system|resource busy|EROFS", re.IGNORECASE)
_OWN_COMPLAINT = re.compile(r"(/\S+/)?\w+: ")  # as in "cat: "
_GIT_FAILED = re.compile(r"unable to (unlink old|create file|unlink) .*(Read-only file system|resource busy)")
_NOT_FOUND = re.compile(
    r"no such file|not found|ENOENT|cannot connect|does not exist|(could not|unable to) (open|access)", re.I
)
_NO_CONNECTION = re.compile(r"refused|connect|\berror\b", re.IGNORECASE)
_NO_ROUTE = re.compile(r"could not resolve host|name resolution|network is unreachable|EAI_AGAIN|ENETUNREACH", re.I)
_NO_KEY = re.compile(r"gpg failed to sign|failed to write commit object|could not read Username|\(publickey", re.I)
_PATH = re.compile(r"[\w~@%+./-]*[\w/]")
_MOST_LINES, _MOST_NAMED = 50, 5
_APPROVAL = "A person is asked to approve that."
_ASK_FOR_PATHS = (
    "The sandbox kept it from some files. If the user's task needs them, run it again with paths={paths}. " + _APPROVAL
)
_NAME_THE_PLACE = "To write outside the workspace, name the place in paths; to move or replace a file, name its folder."
_HALF_DONE = "Git has left some files as they were. Before any commit, check git status and restore them, with paths."
_NOTHING_NEW_IN = (
    "On this machine a command cannot add, rename or remove entries of {folder} itself. "
    "Use write_file, or work in a folder under it."
)
_NOTHING_THERE = 'A connection to localhost found nothing. For a service of the user\'s, set hosts=["127.0.0.1:PORT"].'
_ONLY_ITS_OWN = "Commands here see only the workspace, skills and system programs. An admin can approve more, in paths."
_NO_NETWORK = "The user has turned the network off."


class Refusals(Struct, frozen=True):
    """Builds the notes for one command."""

    bounds: Bounds
    review: Review
    command: str
    folder: str
    environment: Mapping[str, str]

    async def of(self, found: Findings, output: str, *, has_failed: bool) -> list[str]:
        if not has_failed and all(call[0] in LOOKS for call in self.review.calls):  # it may have printed a file
            output = "\n".join(line for line in output.splitlines() if _OWN_COMPLAINT.match(line))
        notes = [*self._of_hosts(found.refused), *found.failures, *self._of_files(output)]
        notes += [_HALF_DONE] * bool(_GIT_FAILED.search(output))
        if found.missed_a_port and not found.refused and (has_failed or _NO_CONNECTION.search(output)):
            notes += await self._of_the_loopback(output, found.open_ports)
        if _NO_ROUTE.search(output) and not found.refused:
            how = f"Only what obeys HTTPS_PROXY can reach a host; for ssh and the like, set unsandboxed. {_APPROVAL}"
            notes.append(how if self.bounds.has_network else _NO_NETWORK)
        if _NO_KEY.search(output):
            notes.append(f"The user's keys and sign-ins are hidden. To use them, set unsandboxed. {_APPROVAL}")
        changes = list(found.set_aside.items())[:_MOST_NAMED]
        if moves := [one_line(path) + f" (now {one_line(name)})" * bool(name) for path, name in changes]:
            notes.append(
                f"Programs outside the sandbox run these files, so their change was taken back: {', '.join(moves)}. "
                "Do not commit that. If the user wants the change, make it again with those files in paths."
            )
        servers = found.servers.items()
        return notes + [f"The user can open the server on port {port} at http://{outer}." for port, outer in servers]

    def _of_hosts(self, hosts: list[Host]) -> Iterator[str]:
        if names := list(map(str, hosts)):
            advice = f"If that is needed, run the command again with hosts={_json(names)}. {_APPROVAL}"
            yield f"The sandbox refused {', '.join(names)}. {advice if self.bounds.has_network else _NO_NETWORK}"

    async def _of_the_loopback(self, output: str, open_ports: set[int]) -> list[str]:
        named = {int(number) for number in re.findall(r"\b\d{2,5}\b", f"{self.command} {output}")}
        listeners = [] if self.bounds.policy.is_confined else await in_thread(listeners_here)
        ports = {listener.port for listener in listeners} & named - open_ports
        if ports or named & open_ports or not self.bounds.has_network:
            return list(self._of_hosts([Host("127.0.0.1", port) for port in sorted(ports)[:_MOST_NAMED]]))
        return [_NOTHING_THERE]

    def _of_files(self, output: str) -> Iterator[str]:
        lines = [line[:1000] for line in output.splitlines() if _NOT_WRITTEN.search(line) or _NOT_FOUND.search(line)]
        policy, is_landlock = self.bounds.policy, self.bounds.kind == "landlock"
        entered = (one for one in reversed(self.review.folders) if not policy.keeps_secret(one) and os.path.isdir(one))
        folder = next(entered, self.folder)
        not_written = _NOT_WRITTEN if self.bounds.kind == "landlock" else _READ_ONLY
        named = {
            policy.resolve(os.path.join(folder, expanded(word, self.environment))): bool(not_written.search(line))
            for line in lines[:_MOST_LINES]
            for word in _PATH.findall(line)
            if "/" in word or word.startswith(".")
        }
        visible = [path for path in named if not policy.keeps_secret(path)]
        wanted = list(dict.fromkeys(one for path in visible for one in self._to_ask_for(path, named[path])))
        if wanted:
            yield _ASK_FOR_PATHS.format(paths=_json(wanted[:_MOST_NAMED]))
        elif any(inside(path, policy.own.git_settings) for path in named):
            yield f"Git has only a copy of the user's settings here. To change those, set unsandboxed. {_APPROVAL}"
        elif is_landlock and any(policy.in_own_tmp(path) != path for path in named if named[path]):
            yield "On this machine commands cannot use /tmp. Use $TMPDIR, which the session's commands share."
        elif any(policy.keeps_secret(policy.in_own_tmp(path)) for path in named):
            yield _ONLY_ITS_OWN
        elif is_landlock and _NOT_WRITTEN.search(output) and policy.holds_something_closed(folder):
            yield _NOTHING_NEW_IN.format(folder=one_line(folder))
        elif re.search(r"(?i)read-only file system", output) or (is_landlock and policy.listed and any(named.values())):
            yield _NAME_THE_PLACE

    def _to_ask_for(self, path: str, was_not_written: bool) -> Iterator[str]:
        policy, nearest = self.bounds.policy, next(one for one in upward(path) if os.path.exists(one))
        is_the_systems = path == "/tmp" or path.startswith(("/proc/", "/sys/", "/dev/"))
        if is_the_systems or policy.reading(path) is Access.PRIVATE or inside(path, policy.home.own):
            return
        is_in_machine_tmp = policy.in_own_tmp(path) != path
        is_a_socket = not (os.path.isfile(nearest) or os.path.isdir(nearest))
        if nearest == path and (policy.reading(path) is Access.HIDDEN or is_in_machine_tmp or is_a_socket):
            yield path if is_a_socket or path in self.review.files else f"{path}:ro"
        elif was_not_written and not is_in_machine_tmp and policy.access(path) is not Access.WRITE:
            is_a_program = os.path.isfile(path) and os.access(path, os.X_OK) and policy.access(path) is Access.READ
            first_new = next((one for one in upward(path) if parent(one) == nearest), path)
            is_temporary = nearest != path and os.path.basename(first_new) not in self.command
            if os.access(nearest, os.W_OK) and not is_a_program:
                yield nearest if is_temporary else first_new


def _json(value: list[str]) -> str:
    return msgspec.json.encode([one_line(one, 500) for one in value]).decode()
