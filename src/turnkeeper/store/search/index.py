"""What the table `texts` holds of an ended turn: the terms of its message and answer, and then its labels.

There is a label for each thing that a turn can be filtered by, its person and its group among them. So the index
answers any mix of words and filters without walking the turns that pass only some of them.
"""

from collections.abc import Mapping
from typing import NamedTuple

from turnkeeper.core.entries import Accepted, Ended, Entry
from turnkeeper.core.people import group_of
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.store.protocol import Db
from turnkeeper.store.search import terms

TOOL = "session_search"
MOST_CHARACTERS = 200_000  # of a message, and of an answer
FACETS = ("person", "session", "status", "reason", "origin", "sender", "parent", "space")
FACETS_OF_A_TURN = f"SELECT {', '.join(FACETS)} FROM turns JOIN sessions ON name = session WHERE n = $n"
_COUNTED_CHARACTERS = 8000  # Past these a term is kept only once, so that ranking never reads a long row.
_LABELS = " \n "  # parts the terms from the labels
_ECHO = terms.label("tool", TOOL)


class Document(NamedTuple):
    terms: str  # each with a space on both sides
    is_echo: bool  # the turn searched, so its words are likely to be those of other turns


def body_of(facets: Mapping[str, str | None], texts: list[str], *, has_searched: bool) -> str:
    found = terms.of_text("\n".join(texts))
    if (end := found.find(" ", _COUNTED_CHARACTERS)) > 0:
        found = " ".join([found[:end], *dict.fromkeys(found[end:].split())])
    return _labelled(f" {found}", facets, has_searched)


def _labelled(found: str, facets: Mapping[str, str | None], has_searched: bool) -> str:
    given = {name: value for name, value in facets.items() if value and (name != "space" or group_of(value))}
    labels = [*map(terms.label, given, given.values()), *[_ECHO] * has_searched]
    return f"{found}{_LABELS}{' '.join(labels)}"


def document(body: str) -> Document:
    found, _, labels = body.rpartition(_LABELS)
    return Document(f"{found} ", _ECHO in labels)


def _texts_of(scanner: Scanner, first: Entry | None, last: Entry | None) -> list[str]:
    """Returns the message and the answer with their secrets masked. A damaged journal may lack either."""
    texts = [first.message.text] if isinstance(first, Accepted) else []
    texts += [last.answer.text] if isinstance(last, Ended) and last.answer else []
    return [scanner.mask(text)[:MOST_CHARACTERS] for text in texts]


async def add(db: Db, n: int, first: Entry | None, last: Entry | None, *, has_searched: bool) -> None:
    texts = _texts_of(db.vault.scanner, first, last)
    for row in await db.run(FACETS_OF_A_TURN, n=n):
        body = body_of(dict(zip(FACETS, row, strict=True)), texts, has_searched=has_searched)
        await db.run("INSERT INTO texts (rowid, body) VALUES ($n, $body)", n=n, body=body)


async def relabel(db: Db, n: int) -> None:
    """The turn has passed to another person or session."""
    for body in await db.column("SELECT body FROM texts WHERE rowid = $n", n=n):
        facets, (found, is_echo) = await db.one(FACETS_OF_A_TURN, n=n), document(body)
        body = _labelled(found.removesuffix(" "), dict(zip(FACETS, facets, strict=True)), is_echo)
        await db.run("UPDATE texts SET body = $body WHERE rowid = $n", n=n, body=body)


async def unindexed_up_to(db: Db) -> int:
    """Returns the number of the newest turn that may be missing from the index after an upgrade, or 0."""
    return await db.value("SELECT up_to FROM unindexed") or 0
