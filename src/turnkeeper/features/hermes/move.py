"""The state of one import: its source, its destination, and the report of what happened to each item."""

import contextlib
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from turnkeeper.app.wiring import load_home
from turnkeeper.config.editing import editing_settings, set_variable
from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, read_text, read_variables
from turnkeeper.config.home import Home, process_environment
from turnkeeper.config.secrets import holds_a_secret
from turnkeeper.config.yaml import read_mapping
from turnkeeper.core.errors import ConfigError, TurnkeeperError
from turnkeeper.core.text import clean

ImportStatus = Literal["moved", "would move", "moved in part", "would move in part", "kept ours", "not moved"]
Json = dict[str, Any]
_Check = Callable[[Home], object]
_REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)\}")
DELETED = "This was deleted here after an earlier import, so it stays deleted."
_MOST_LISTED = 6
_LAST_INSTANT = 2**33  # seconds since the epoch


class Line(Struct, frozen=True):
    kind: str
    name: str
    outcome: ImportStatus
    why: str


class Loss(str):
    """A note that names something which an item needs and does not have here."""

    __slots__ = ()


class Move:
    """Tries each setting in `rehearsal`, a copy of our settings, and writes it to the home only if it loads there."""

    def __init__(self, source: Path, home: Path, rehearsal: Path, dry_run: bool) -> None:
        self.source, self.home, self.rehearsal, self.dry_run = source, home, rehearsal, dry_run
        self.config = read_mapping(source / "config.yaml")
        self.env: dict[str, str] = {}  # Hermes' .env
        self.variables = process_environment()  # as Hermes sees them, once its .env is read
        self.has_read_env = False
        self.secrets: set[str] = set()  # Hermes' own, whether or not they have moved
        self.uses: dict[str, str] = {}  # for a variable of Hermes' .env: a sentence on what uses it here
        self.mentions: dict[str, list[str]] = {}  # for such a variable: the skills and scripts that only name it
        self.imported_skills: set[str] = set()  # by the names in their front matter
        self.imported_servers: list[str] = []  # the MCP servers' names
        self.has_limited_the_default = False  # `[agent] tools` is Hermes' list for the terminal
        self.lines: list[Line] = []
        for name in (CONFIG_FILE, ENV_FILE):
            if (home / name).exists():
                shutil.copy(home / name, rehearsal / name)
        self.own_tools = self.imported.settings.agent.tools  # the owner's own limit, which no imported list exceeds

    def written(self, *keys: str) -> Any:
        """What our config.toml has under these keys so far, with its `${NAME}`s as they are. None if it has nothing."""
        return nested(tomllib.loads(read_text(self.rehearsal / CONFIG_FILE)), *keys)

    def variables_in(self, *texts: str) -> frozenset[str]:
        """The variables of Hermes' .env that these texts name."""
        return frozenset(
            name for name in self.env for text in texts if name in text and re.search(rf"\b{name}\b", text)
        )

    @property
    def imported(self) -> Home:
        """The settings and variables with everything imported so far, even in a dry run."""
        return load_home(self.rehearsal)

    def moved(self, kind: str, name: str, *notes: str) -> None:
        outcome: ImportStatus = "would move" if self.dry_run else "moved"
        if any(isinstance(note, Loss) for note in notes):
            outcome = "would move in part" if self.dry_run else "moved in part"
        self.report(kind, name, outcome, " ".join(notes))

    def report(self, kind: str, name: str, outcome: ImportStatus, why: str) -> None:
        why = why.replace(f"{self.rehearsal / CONFIG_FILE}: ", "")
        self.lines.append(Line(kind, clean(name), outcome, clean(why)))

    @contextlib.contextmanager
    def attempt(self, kind: str, name: str, warning: str = "") -> Iterator[None]:
        """Report an error in the block as "not moved", so that one bad item does not stop the import."""
        uses = dict(self.uses)
        try:
            yield
        except (TurnkeeperError, OSError, ValueError, TypeError, AttributeError, KeyError) as error:
            malformed = f"It is not in the form that Hermes writes ({type(error).__name__})."
            why = str(error) if isinstance(error, TurnkeeperError | OSError) else malformed
            self.report(kind, name, "not moved", f"{warning} {why}".lstrip())
            self.uses = uses  # What did not move uses no variable.

    def set_variable(self, name: str, value: str) -> bool:
        """Add a variable to our `.env`. Returns False, and changes nothing, if the variable is already there."""
        if is_new := name not in read_variables(self.rehearsal / ENV_FILE):
            set_variable(self.rehearsal, name, value)
            if not self.dry_run:
                set_variable(self.home, name, value)
        return is_new

    def save_secret(self, name: str, secret: str) -> str:
        """Save a secret in `.env` under an unused name, and return the `${NAME}` that refers to it."""
        self.secrets.add(secret)
        name = "HERMES_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
        while self.imported.environment.get(name, secret) != secret:
            name += "_2"
        self.set_variable(name, secret)
        return f"${{{name}}}"

    def unless_secret(self, name: str, key: str, value: str) -> str:
        """Return the setting `key` with any secret as a reference, and with each reference holding Hermes' value."""
        if "${" in value:
            return _REFERENCE.sub(lambda found: self.reference(found[1]), value)
        return self.save_secret(name, value) if value.isprintable() and holds_a_secret(key, value) else value

    def reference(self, variable: str) -> str:
        """Return a `${NAME}` that holds Hermes' value. A different key of ours must never go to Hermes' endpoint."""
        if not (theirs := self.variables.get(variable)):
            raise ConfigError(f"It needs {variable}, which Hermes does not have.")
        is_the_same = theirs == self.imported.environment.get(variable)
        return f"${{{variable}}}" if is_the_same else self.save_secret(variable, theirs)

    def set(
        self,
        kind: str,
        keys: tuple[str, ...],
        value: object,
        note: str = "",
        *,
        extend: bool = False,
        kept: str = "",
        check: _Check | None = None,
    ) -> bool:
        """Return whether anything changed. `kept` is the note if ours stays. With `extend`, the caller reports."""
        is_new = self._write({keys: value}, extend, check)
        if is_new and not extend:
            self.moved(kind, ".".join(keys), note)
        elif not extend:
            self.report(kind, ".".join(keys), "kept ours", kept or "config.toml has it already.")
        return is_new

    def set_together(self, kind: str, table: tuple[str, ...], values: Json, note: str, *, check: _Check) -> None:
        """Add several keys to a table, all or none. The first one names the line."""
        self._write({(*table, key): value for key, value in values.items()}, False, check)
        self.moved(kind, ".".join((*table, next(iter(values)))), note)

    def _write(self, values: dict[tuple[str, ...], Any], extend: bool, check: _Check | None) -> bool:
        file = self.rehearsal / CONFIG_FILE
        before = file.read_bytes() if file.exists() else b""
        try:
            if not _assign(self.rehearsal, values, extend):
                return False
            home = load_home(self.rehearsal)
            if check:
                check(home)
        except Exception:
            file.write_bytes(before)
            raise
        if not self.dry_run:
            _assign(self.home, values, extend)
        return True


def nested(table: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def is_off(switch: object) -> bool:
    return str(switch).strip().lower() in ("false", "no", "off", "0")


def as_list(value: Any) -> list[Any]:
    """Hermes accepts a single value, or none, wherever it takes a list."""
    return value if isinstance(value, list) else [value] if value else []


def listing(names: Sequence[object]) -> str:
    unique = list(dict.fromkeys(map(str, names)))
    return ", ".join(unique[:_MOST_LISTED]) + f" and {len(unique) - _MOST_LISTED} more" * (len(unique) > _MOST_LISTED)


def seconds(written: object, otherwise: float) -> float:
    """An instant from one of Hermes' databases, unless it cannot be one."""
    return float(written) if isinstance(written, int | float) and 0 < written < _LAST_INSTANT else otherwise


def _assign(folder: Path, values: dict[tuple[str, ...], Any], extend: bool) -> bool:
    has_changed = False
    with editing_settings(folder) as document:
        for (*place, key), value in values.items():
            table: Any = document
            for name in place:
                table = table.setdefault(name, {})
            if key not in table:
                table[key], has_changed = value, True
            elif extend and (more := [one for one in value if one not in table[key]]):
                table[key].extend(more)
                has_changed = True
    return has_changed
