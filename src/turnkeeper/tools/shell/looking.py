"""Recognises read-only commands."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from turnkeeper.sandbox.paths import Access, inside
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.settings import expanded
from turnkeeper.tools.paths import PROCESS_SECRETS
from turnkeeper.tools.shell.programs import has_option, names, operands
from turnkeeper.tools.shell.risk import Part
from turnkeeper.tools.shell.words import UNKNOWN, VARIABLE

_OPEN_NO_FILE = names("echo pwd whoami id uname basename dirname true false sleep tr which nproc [")
# For each reader, the option letters and long-option prefixes that would make it write, run code or follow links.
_READERS = {
    **dict.fromkeys(names("cd cat head tail nl cut cmp stat realpath readlink df od"), ("", "")),
    **dict.fromkeys(names("grep egrep fgrep"), ("RS", "--der")),
    "ls": ("L", "--der"),
    "wc": ("", "--f"),
    "du": ("L", "--der --f"),
    "sort": ("oT", "--o --co --f --t"),
    "diff": ("r", "--rec"),
    "rg": ("Lz", "--pre --fol --search-z --hostname-b"),
    "git": ("", "--ou --ext --textc"),
    "find": ("", "-L -fol -exec -ok -del -fpr -fls -files0"),
    "sed": ("", ""),
}
_GIT_LOOKS = names("status diff log show blame ls-files rev-parse")
_INDIRECT_PATH = re.compile(r"^~[^/]|proc/.*(cwd|root|fd)|dev/+(tcp|udp|fd)")  # as in /proc/self/cwd and /dev/tcp
_MOST_MATCHES = 1000


def only_looks(part: Part, policy: FilePolicy, environment: Mapping[str, str]) -> bool:
    """Whether the part only reads, and only what file tools may read. If so, it needs no approval or sandbox."""
    command, (name, *arguments) = part.command, part.words or ["cat"]
    if part.writes or part.folder is None or any(UNKNOWN in text for text in (*arguments, *command.input)):
        return False
    opened = [*command.reads, *([] if name in _OPEN_NO_FILE else arguments)]
    if any(UNKNOWN in word or VARIABLE.search(word) or _INDIRECT_PATH.search(word) for word in opened):
        return False
    if any("[" in pattern for pattern in command.globs):  # the shell's bracket patterns can match more than Python's do
        return False
    if name not in _OPEN_NO_FILE and not _is_plain(name, arguments, part.folder, policy):
        return False
    is_deep = name in ("find", "du", "rg", "git") or has_option(arguments, "R" if name == "ls" else "rd", "--recursive")
    is_deep |= name.endswith("grep") and any(word.startswith(("--rec", "--dir")) for word in arguments)
    words = [*opened, *(word for word in command.globs if word not in opened), *["."] * is_deep]
    found = list(islice(_paths(words, command.globs, part.folder, environment), _MOST_MATCHES + 1))
    paths = [path for path in found if path]
    if len(paths) < len(found) or len(paths) > _MOST_MATCHES:
        return False
    if name == "diff" and any(map(os.path.isdir, paths)):  # diff follows the links in a folder
        return False
    closed = [path for path, access in policy.read_rules.items() if access <= Access.HIDDEN] + ["/proc"]
    return not any(
        policy.reading(path) <= Access.HIDDEN
        or PROCESS_SECRETS.fullmatch(path)
        or (is_deep and (inside(path, "/proc") or any(inside(one, path) for one in closed)))
        for path in paths
    )


def _is_plain(name: str, arguments: list[str], folder: str, policy: FilePolicy) -> bool:
    if name not in _READERS:
        return False
    letters, beginnings = _READERS[name]
    if has_option(arguments, letters) or any(word.startswith(tuple(beginnings.split())) for word in arguments):
        return False
    if name == "git":  # git obeys the config of whichever repository it finds, and the workspace's config is guarded
        is_ours = folder == policy.workspace and os.path.exists(f"{folder}/.git")
        return is_ours and (arguments == ["branch"] or not _GIT_LOOKS.isdisjoint(arguments[:1]))
    if name == "sed":
        is_a_range = re.fullmatch(r"-n \d+(,(\d+|\$))?p", " ".join(arguments[:2]))
        return bool(is_a_range) and operands(arguments[2:]) == arguments[2:]
    return True


def _paths(words: list[str], globs: list[str], folder: str, environment: Mapping[str, str]) -> Iterator[str | None]:
    """Yield each path that a word or an option's joined value may name, or None if a glob matches an option."""
    for word in words:
        tails = [word[at:] for at in range(2, min(len(word), 12))] if re.match(r"-[^-]", word) else []
        for name in (word, word.partition("=")[2], *tails):
            path = os.path.join(folder, expanded(name, environment)) if name else ""
            for match in glob.iglob(path) if word in globs and name == word else filter(None, [path]):
                is_an_option = word in globs and match.removeprefix(f"{folder}/").startswith("-")
                yield None if is_an_option else os.path.realpath(match)


def only_quotes(part: Part) -> bool:
    """Whether the output can only be whole lines of files, and so contains no text that the model made up."""
    name, *arguments = part.words or [""]
    if part.writes or part.command.input:
        return False
    if name in ("grep", "rg"):
        plain = r"-[rniEFwl]+" if name == "grep" else r"-[niFwl]+"  # rg's -r replaces what it finds
        return all(re.fullmatch(plain, word) for word in arguments if word.startswith("-"))
    files = operands(arguments, "-n" * (name != "cat"))
    return name in ("cat", "head", "tail") and len(files) == 1 and not part.command.globs
