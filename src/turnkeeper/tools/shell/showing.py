"""A command as a person sees it before approving it."""

import os
from collections.abc import Callable, Iterator
from itertools import islice

from turnkeeper.tools.shell.syntax import Simple, TooIntricateError, parse
from turnkeeper.tools.shell.words import UNKNOWN
from turnkeeper.tools.showing import located

_MOST_WORDS = 500
_MOST_LINKS = 10


def shown_command(command: str, *, folder: str, conditions: list[str], resolve: Callable[[str], str]) -> str:
    """Show the whole command, since any part may matter. It comes last, so it cannot forge the lines about it."""
    links = list(_links(command, folder, resolve))
    if len(links) > _MOST_LINKS:
        links[_MOST_LINKS:] = [f"{len(links) - _MOST_LINKS} more of its paths go through links"]
    return "\n".join([*(f"# {line}" for line in conditions + links), command])


def _links(command: str, folder: str, resolve: Callable[[str], str]) -> Iterator[str]:
    try:
        paths = dict.fromkeys(islice(_paths(parse(command)), _MOST_WORDS))
    except TooIntricateError:
        return
    for path in paths:
        whole = os.path.join(folder, path)
        if not whole.startswith(("/dev/", "/proc/")) and (real := resolve(whole)) != os.path.normpath(whole):
            yield located(path, real, folder)


def _paths(commands: list[Simple]) -> Iterator[str]:
    """Yield the words that may be paths, up to the first change of folder."""
    for command in commands:
        for inner in command.inner:
            yield from _paths(inner)
        yield from (word for word in command.words[1:] + command.writes if UNKNOWN not in word and "\0" not in word)
        if command.words[:1] in (["cd"], ["pushd"]):
            return
