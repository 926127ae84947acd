"""The pauses between attempts to reach a server."""

import itertools
from collections.abc import Iterator

from turnkeeper.core.backoff import backoff


def pauses() -> Iterator[float]:
    return (backoff(failures, first=0.5, longest=60) for failures in itertools.count(1))
