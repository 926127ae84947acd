"""SQL with named parameters, translated once into the numbered form that the database drivers take."""

import functools
import re
from collections.abc import Iterable, Mapping
from operator import attrgetter, itemgetter
from types import SimpleNamespace
from typing import Any

from turnkeeper.store.protocol import Db, Row

_QUOTED_OR_PARAMETER = r"""'[^']*'|"[^"]*"|--.*|\$(\w+(?:\.\w+)*)"""


class Statement:
    def __init__(self, sql: str) -> None:
        # SQLite takes $1 for a name, and numbers names as they first appear. So this order suits both databases.
        self._numbers: dict[str, int] = {}
        self.text = re.sub(_QUOTED_OR_PARAMETER, self._numbered, sql)
        self._read = attrgetter(*self._numbers) if self._numbers else None
        self.row_class: type[Row] | None = None  # known once the statement has returned a row

    def values(self, db: Db, arguments: Mapping[str, object]) -> tuple[Any, ...]:
        found = self._read(SimpleNamespace(db=db, **arguments)) if self._read else ()
        return (found,) if len(self._numbers) == 1 else found

    def name_columns(self, columns: Iterable[str]) -> type[Row]:
        """Makes the class of its rows. A `namedtuple` takes ten times as long to make, which start-up would feel."""
        getters = {column: property(itemgetter(place)) for place, column in enumerate(columns)}
        self.row_class = type("Row", (Row,), {"__slots__": (), **getters})
        return self.row_class

    def _numbered(self, found: re.Match[str]) -> str:
        return f"${self._numbers.setdefault(found[1], len(self._numbers) + 1)}" if found[1] else found[0]


translated = functools.lru_cache(maxsize=512)(Statement)
