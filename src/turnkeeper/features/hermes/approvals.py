"""Hermes' `command_allowlist` and `approvals.deny`, which are globs, as `allow` and `deny`, which are leading words."""

import re
from pathlib import Path

from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Loss, Move, as_list, listing
from turnkeeper.tools.shell.command_lists import words_of
from turnkeeper.tools.shell.programs import DATABASES, WRAPPERS, run_by_a_runner

_WILDCARD = re.compile(r"\*|\?|\[[^\]]*\]")
# Approving for always stores the name of a kind of command. These kinds are known by their leading words.
_KINDS = {
    "git reset --hard (": ("git reset --hard",),
    "git force push (": ("git push --force",),
    "git force push short flag (": ("git push -f",),
    "git clean with force (": ("git clean -f", "git clean -fd"),
    "docker restart/stop/kill (": ("docker restart", "docker stop", "docker kill"),
    "docker compose restart/stop/kill/down (": tuple(
        f"docker compose {verb}" for verb in ("restart", "stop", "kill", "down")
    ),
}
_NAMES_A_KIND = re.compile(
    r"(delete|recursive|Windows|PowerShell|format|disk|write|SQL|overwrite|force|fork|pipe|execute|start|shell|script"
    r"|in-place|command|arbitrary) |world/|stop/|copy/|tirith:|plugin_rule:|execute_code$|.* \(.*\)$"
)
# Hermes asks about these programs for some arguments, so an entry without a wildcard has to stay exact.
_GUARDED = re.compile(
    r"(\S*/)?(rm|rmdir|chmod|chown|dd|mkfs\S*|docker\S*|podman|kubectl|eval|p?kill|killall|systemctl|launchctl|find|sed|perl|ruby"
    r"|cp|mv|install|tee|\w*sh|python\S*|node|php|hermes|git( (push|reset|clean|branch|-\S+)|$))( |$)"
)


def move_approvals(move: Move) -> None:
    with move.attempt("allow", "command_allowlist"):
        for entry in map(str, as_list(move.config.get("command_allowlist"))):
            with move.attempt("allow", entry):
                _add(move, "allow", entry, _allowed(entry.strip()))
    with move.attempt("deny", "approvals.deny", "WARNING: nothing was denied."):
        for entry in map(str, as_list((move.config.get("approvals") or {}).get("deny"))):
            with move.attempt("deny", entry, "WARNING: this is not denied here."):
                _deny(move, entry.strip())


def _allowed(entry: str) -> tuple[str, ...]:
    if commands := next((commands for start, commands in _KINDS.items() if entry.startswith(start)), ()):
        return commands
    if _NAMES_A_KIND.match(entry):
        raise ConfigError(
            "It names a kind of command, and `allow` takes commands. Such a call asks, if it is risky here."
        )
    words = entry.removesuffix("*").strip()
    if not words or _WILDCARD.search(words) or (entry.endswith("/*")):
        raise ConfigError("`allow` takes a command's leading words, which would allow more than this pattern.")
    return (f"{words} $" if not entry.endswith("*") and _is_guarded(words) else words,)


def _is_guarded(command: str) -> bool:
    """Whether further arguments could make Hermes ask. It runs any other command unasked, whatever follows it."""
    program, *arguments = command.split()
    name = program.rpartition("/")[2]
    runs_its_arguments = name in {*WRAPPERS, *DATABASES} or run_by_a_runner(name, arguments) is not None
    return runs_its_arguments or "=" in program or bool(_GUARDED.match(command))


def _deny(move: Move, glob: str) -> None:
    """Deny every command that begins like the pattern, and say so if the pattern matched more than those."""
    start, *rest = _WILDCARD.split(glob.lstrip("* "))
    words, is_cut = re.split(r"[;&|<>()$`]", start)[0].split(), bool(rest) and not start.endswith(" ")
    if is_cut and len(words) > 1 and not re.fullmatch(r"[A-Za-z-]*[A-Za-z]", words[-1]):
        words, is_cut = words[:-1], False  # `rm -rf /*` has to cover every such path.
    if not words or not re.match(r"[\w/]", words[0]):
        raise ConfigError(
            "`deny` takes a command's leading words, and this pattern has none. Use a pre_tool_call hook."
        )
    command = " ".join(words)
    programs = _programs(move, command) if is_cut and len(words) == 1 else []
    commands = tuple(dict.fromkeys([command, command.lower(), *programs]))  # Hermes ignores letter case.
    if glob.startswith("*"):
        _add(move, "deny", glob, commands, Loss("WARNING: that text is not denied elsewhere in a command."))
    elif is_cut:
        _add(
            move, "deny", glob, commands, f"WARNING: any other word that only begins with `{words[-1]}` is not denied."
        )
    else:
        _add(move, "deny", glob, commands)


def _programs(move: Move, start: str) -> list[str]:
    """The installed programs whose names begin in this way, as mkfs.ext4 does with mkfs."""
    folders = [*move.variables.get("PATH", "").split(":"), "/usr/sbin"]
    found = (file.name for folder in folders if folder and "/" not in start for file in Path(folder).glob(f"{start}*"))
    return sorted({name for name in found if re.fullmatch(r"[\w.+-]+", name)})


def _add(move: Move, key: str, entry: str, commands: tuple[str, ...], *notes: str) -> None:
    words_of(key, commands)
    is_new = move.set(key, ("tools", key), list(commands), extend=True)
    further = "no" if commands[0].endswith(" $") else "any"
    why = f"tools.{key} has {listing([f'`{one}`' for one in commands])}, with {further} further arguments."
    if is_new:
        move.moved(key, entry, why, *notes)
    else:
        move.report(key, entry, "kept ours", " ".join([why, *notes]))
