"""The pauses between attempts to reach a server."""

from collections.abc import Iterator

_FIRST_SECONDS = 0.5
_LONGEST_SECONDS = 60


def pauses() -> Iterator[float]:
    seconds = _FIRST_SECONDS
    while True:
        yield seconds
        seconds = min(2 * seconds, _LONGEST_SECONDS)
