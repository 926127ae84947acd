"""SQL with named parameters, translated once into the numbered form that the database drivers take."""

import functools
import re
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from turnkeeper.store.protocol import Db, Row

_TOKEN = r"""(?P<quoted>'[^']*'|"[^"]*")|\$(?P<argument>\w+)(?P<attributes>(?:\.\w+)*)|--.*|\n\s*"""


class Statement:
    def __init__(self, sql: str) -> None:
        # SQLite takes $1 for a name, and numbers names as they first appear. So this order suits both databases.
        self._numbers: dict[str, int] = {}  # by the Python expression for the value, such as given['at'].seq
        self.text = re.sub(_TOKEN, self._translated, sql)
        # Every statement of every turn passes through this function, so it is generated, as a dataclass's are.
        source = f"lambda db, given: [{', '.join(self._numbers)}]"
        self.values: Callable[[Db, dict[str, object]], list[Any]] = eval(source, {})
        self.row_class: type[Row] | None = None  # known once the statement has returned a row

    def name_columns(self, columns: Iterable[str]) -> type[Row]:
        """Makes the class of the statement's rows. A `namedtuple` is slow to make, which would delay start-up."""
        getters = {column: property(itemgetter(place)) for place, column in enumerate(columns)}
        self.row_class = type("Row", (Row,), {"__slots__": (), **getters})
        return self.row_class

    def _translated(self, token: re.Match[str]) -> str:
        if name := token["argument"]:
            expression = (name if name == "db" else f"given[{name!r}]") + token["attributes"]
            return f"${self._numbers.setdefault(expression, len(self._numbers) + 1)}"
        return token["quoted"] or " "  # Comments and indentation go, since the driver hashes the text at every run.


translated = functools.lru_cache(maxsize=512)(Statement)
