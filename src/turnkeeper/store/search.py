"""The full-text index of ended turns.

Beside its words, a turn is indexed under a label for each thing that it can be filtered by. So the index answers any
mix of words and filters without walking the turns that pass only some of them.
"""

import re
import zlib

from turnkeeper.core.entries import Accepted, Ended
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.protocol import Db

_MOST_CHARACTERS = 20_000  # of a message, and of an answer


def spaced(text: str) -> str:
    """Scripts that put no space between words are indexed, and searched, by the character."""
    return text if text.isascii() else re.sub("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]", r" \g<0> ", text)


def labels(**facets: str | None) -> list[str]:
    """Returns one word for each facet that is given. Labels are stored, so never change them. Two may collide."""
    return [f"zz{zlib.crc32(f'{name}={value}'.encode())}" for name, value in facets.items() if value is not None]


async def index(db: Db, turn: int, accepted: Accepted, ending: Ended, **facets: str | None) -> None:
    mask = db.vault.scanner.mask
    texts = (accepted.message.text, ending.answer.text if ending.answer else "")
    body = "\n".join([*(mask(text)[:_MOST_CHARACTERS] for text in texts), *labels(**facets)])
    await unless_damaged(db, _insert, turn, spaced(body))  # A damaged index must not keep a turn from ending.


async def _insert(db: Db, turn: int, body: str) -> None:
    await db.run("INSERT INTO texts (rowid, body) VALUES ($turn, $body)", turn=turn, body=body)
