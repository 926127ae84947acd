"""The rows of Hermes' `messages` as one conversation, in which each message that was not taken back appears once.

A compaction stores the conversation's first messages again, then a summary, then the latest messages again. The copies
are dropped here, and the summary is attached to the message from which Hermes went on.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from turnkeeper.core.text import clean
from turnkeeper.features.hermes.move import Json, seconds

_PARTS = "\x00json:"  # begins a content that is a list of parts
_SUMMARY = re.compile(
    r"(?s)(?:\[PRIOR CONTEXT[^\]]*\]\n(?P<before>.*?)\[END OF PRIOR CONTEXT[^\]]*\]\s*)?"
    r"(?:\[CONTEXT COMPACTION[^\]]*\]|\[CONTEXT SUMMARY\]:)(?P<summary>.*?)"
    r"(?:--- END OF CONTEXT SUMMARY[^\n]*?---(?P<after>.*))?"
)
_TASK_LIST = "[Your active task list was preserved"
_LONGEST_HEAD, _LONGEST_TAIL = 20, 500  # messages that a compaction is taken to copy


class RawCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class Said(Struct):
    role: str
    text: str
    at: float
    calls: tuple[RawCall, ...] = ()
    answers: str = ""  # the id of the call whose result this is
    summary: str = ""  # of everything before this message

    @property
    def identity(self) -> object:
        """What a copy has in common with its original. A compaction shortens results and arguments."""
        return self.role, self.answers or tuple(call.id for call in self.calls) or self.text.strip()


def conversation(rows: Iterable[Json], began: float) -> list[Said]:
    kept: list[Said] = []
    for summary, stretch in _stretches(rows, began):
        copies = 0
        if summary:
            _drop_the_head(kept)
            start, copies = _tail(kept, stretch)
            if resumed := next((one for one in (*kept[start:], *stretch[copies:]) if one.role == "user"), None):
                resumed.summary = summary
        kept += stretch[copies:]
    return kept


def _stretches(rows: Iterable[Json], at: float) -> Iterator[tuple[str, list[Said]]]:
    """Yield the messages between summaries, each time with the summary that comes before them."""
    summary, stretch = "", list[Said]()
    for row in rows:
        is_rewound = row.get("active") == 0 and not row.get("compacted")
        if is_rewound or row["role"] not in ("user", "assistant", "tool"):
            continue
        at = seconds(row.get("timestamp"), at)
        said = Said(row["role"], _text(row.get("content")), at, _calls(row), str(row.get("tool_call_id") or ""))
        if said.role != "tool" and (found := _SUMMARY.fullmatch(said.text.lstrip())):
            yield summary, stretch
            summary, stretch = found["summary"].strip() or "(It was empty.)", []
            said.text = (found["before"] or found["after"] or "").strip()
        if said.role == "tool" or said.calls or (said.text.strip() and not said.text.startswith(_TASK_LIST)):
            stretch.append(said)
    yield summary, stretch


def _drop_the_head(kept: list[Said]) -> None:
    for length in range(min(_LONGEST_HEAD, len(kept) // 2), 0, -1):
        if all(one.identity == other.identity for one, other in zip(kept[:length], kept[-length:], strict=True)):
            del kept[-length:]
            return


def _tail(kept: list[Said], following: list[Said]) -> tuple[int, int]:
    """Return where the longest run of copies begins among the originals, and its length."""
    first = max(len(kept) - _LONGEST_TAIL, 0)
    originals, copies = ([one.identity for one in some] for some in (kept[first:], following[:_LONGEST_TAIL]))

    def run_from(start: int) -> int:
        pairs = zip(itertools.islice(originals, start, None), copies, strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

    length, start = max((run_from(start), start) for start in range(len(originals) + 1))
    return first + start, length


def _text(content: Any) -> str:
    if isinstance(content, bytes):
        content = content.decode(errors="replace")
    if isinstance(content, str) and content.startswith(_PARTS):
        with contextlib.suppress(ValueError, RecursionError):
            parts = json.loads(content.removeprefix(_PARTS))
            content = "\n".join(map(_part, parts if isinstance(parts, list) else [parts]))
    return clean("" if content is None else str(content))


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return str(part)
    return str(part.get("text") or part.get("text_summary") or "[An attachment, which was not imported.]")


def _calls(row: Json) -> tuple[RawCall, ...]:
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        listed = [one | (one.get("function") or {}) for one in json.loads(row.get("tool_calls") or "[]")]
        ids = (str(one.get("id") or one.get("call_id") or "") for one in listed)
        return tuple(
            RawCall(key, str(one.get("name") or ""), one.get("arguments")) for key, one in zip(ids, listed, strict=True)
        )
    return ()
