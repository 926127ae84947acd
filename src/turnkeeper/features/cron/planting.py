"""The URLs that a job's runs have made up and saved. A file or a memory may show one to a later run."""

import re
from collections.abc import Iterator
from itertools import islice

from turnkeeper.core.entries import Accepted, Entry, Outcome, Replied, ToolFinished
from turnkeeper.core.exposure import NetworkHistory
from turnkeeper.features.cron.backlog import effects

_MOST = 200
_URL = re.compile(r"https?://[\w.~:/?#@!$&+;=%-]{1,2000}", re.ASCII)  # It stops at marks that prose puts after one.


def planted(entries: list[Entry]) -> tuple[str, ...]:
    """Those of this run, then those that it was told of."""
    earlier = (url for entry in entries if isinstance(entry, Accepted) for url in entry.exposure.planted)
    return tuple(islice(dict.fromkeys((*islice(_made_up(entries), _MOST), *earlier)), _MOST))


def _made_up(entries: list[Entry]) -> Iterator[str]:
    history, acts, seen = NetworkHistory(), effects(entries), set[str]()
    for entry in entries:
        if isinstance(entry, Replied) and history.has_read_outside:
            written = _urls(" ".join(call.arguments for call in entry.reply.message.calls if call.id in acts))
            yield from (url for url in islice(written, 10 * _MOST) if url not in seen and not history.was_shown(url))
        elif isinstance(entry, ToolFinished) and entry.outcome is Outcome.OK:
            seen.update(_urls(entry.text))
        history.apply(entry)


def _urls(text: str) -> dict[str, None]:
    return dict.fromkeys(url.rstrip(".;:!?") for url in _URL.findall(text))
