"""The script of one of Hermes' jobs, as a command that runs in the sandbox."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from turnkeeper.config.secrets import holds_a_secret
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Loss, Move, listing
from turnkeeper.system.files import expanded

_PUBLIC_HOST = re.compile(r"(?i)https?://((?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?)(?![\w.@$-])")
_PRIVATE_HOST = re.compile(r"(?i)https?://([\d.]+|[a-z0-9-]+)(?![\w.@$-])")  # an address, or a name with no dot
_MOST_HOSTS = 20  # that a job can have
_COMMENT = re.compile(r"(?m)^\s*#.*")


class Script(NamedTuple):
    command: str = ""
    hosts: tuple[str, ...] = ()


def script_of(move: Move, written: str, notes: list[str]) -> Script:
    """Hermes gave a script the whole network. Here it gets the hosts that its own text names. Raises ConfigError."""
    folder = (move.source / "scripts").resolve()
    file = (folder / expanded(written)).resolve()
    if not (file.is_relative_to(folder) and file.is_file()):
        raise ConfigError(f"Its script {written} is not in Hermes' scripts/.")
    ours = move.home / "scripts" / file.relative_to(folder)
    if ours.exists() and ours.read_bytes() != file.read_bytes():
        raise ConfigError(f"Your scripts/ has a different {ours.name}. Rename that, and import again.")
    text = _COMMENT.sub("", file.read_text(errors="replace"))
    command = shlex.join(["bash" if file.suffix.lower() in (".sh", ".bash") else "python3", str(ours)])
    # Hermes runs a script in its own folder, which is read-only here. That suits only one that reads its neighbours.
    if has_neighbours := any(one.name in text for one in file.parent.iterdir() if one != file):
        command = f"cd {shlex.quote(str(ours.parent))} && {command}"
    hosts = tuple(dict.fromkeys(host.lower() for host in _PUBLIC_HOST.findall(text)))[:_MOST_HOSTS]
    place = "in scripts/, and can write only to the workspace" if has_neighbours else "in the workspace"
    reach = f"only {listing(hosts)}" if hosts else "no host"
    notes.append(f"Its script runs in the sandbox, {place}. It may reach {reach}: `cron edit --host` allows more.")
    notes += _obstacles(move, file, text)
    return Script(command, hosts)


def _obstacles(move: Move, file: Path, text: str) -> list[str]:
    used, granted, notes = sorted(move.variables_in(text)), move.imported.settings.tools.grant_env, list[str]()
    for name in used:
        move.mentions.setdefault(name, []).append(f"the script {file.name}")
    if secrets := [name for name in used if holds_a_secret(name, move.env[name]) and name not in granted]:
        notes.append(Loss(f"It will not get {listing(secrets)} until you add that to tools.grant_env."))
    if re.search(r"\.hermes\b|HERMES_HOME|\bhermes_\w+ import|import hermes", text) or str(move.source) in text:
        notes.append(Loss("It names Hermes' own files, so check it first."))
    if _PRIVATE_HOST.search(text):
        notes.append(Loss("It names a host by an address or a local name, and may not reach that."))
    return notes
