"""The types that settings are made of."""

from enum import Enum, auto
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")


class Secrecy(Enum):
    """Marks a key that holds secrets, in its `Annotated` type."""

    ALL = auto()  # the text, or each text of the list
    BY_NAME = auto()  # only the entries of a table that have a name such as "Authorization"


class Unchosen(int):
    """Marks a number as the default, which a provider's own may replace. A number written in the file is kept."""


Seconds = Annotated[float, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
Pause = Annotated[float, Meta(ge=0)]
Dollars = Annotated[float, Meta(ge=0)]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Secret = Annotated[str, Secrecy.ALL]
NamedValues = Annotated[dict[str, str], Secrecy.BY_NAME]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the file."""


class Section(Struct, Generic[T], frozen=True):
    """A top-level table of `config.toml` that a feature declares. `kind()` is its default."""

    key: str
    kind: type[T]
    description: str  # for docs/configuration.md

    def of(self, settings: Table) -> T:
        table: T = getattr(settings, self.key)
        return table
