"""The state of one import: its source, its destination, and the report of what happened to each item."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from turnkeeper.app.wiring import load_home
from turnkeeper.config.editing import editing_settings, set_variable
from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, read_variables
from turnkeeper.config.home import Home, process_environment
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import clean, one_line

ImportStatus = Literal["moved", "would move", "kept ours", "not moved"]
Json = dict[str, Any]


class Line(Struct, frozen=True):
    kind: str
    name: str
    outcome: ImportStatus
    why: str


class Move:
    """Tries each setting in `rehearsal`, a copy of our settings, and writes it to the home only if it loads there."""

    def __init__(self, source: Path, home: Path, rehearsal: Path, dry_run: bool) -> None:
        self.source, self.home, self.rehearsal, self.dry_run = source, home, rehearsal, dry_run
        self.variables = process_environment()  # as Hermes sees them, once its .env is read
        self.has_read_env = False
        self.lines: list[Line] = []
        for name in (CONFIG_FILE, ENV_FILE):
            if (home / name).exists():
                shutil.copy(home / name, rehearsal / name)

    @property
    def imported(self) -> Home:
        """The settings and variables with everything imported so far, even in a dry run."""
        return load_home(self.rehearsal)

    def moved(self, kind: str, name: str, note: str = "") -> None:
        self.report(kind, name, "would move" if self.dry_run else "moved", note)

    def report(self, kind: str, name: str, outcome: ImportStatus, why: str) -> None:
        why = why.replace(f"{self.rehearsal / CONFIG_FILE}: ", "")
        self.lines.append(Line(kind, one_line(clean(name), 60), outcome, one_line(clean(why), 400)))

    @contextlib.contextmanager
    def attempt(self, kind: str, name: str) -> Iterator[None]:
        """Report an error in the block as "not moved", so that one bad item does not stop the import."""
        try:
            yield
        except (TurnkeeperError, OSError) as error:
            self.report(kind, name, "not moved", str(error))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            self.report(kind, name, "not moved", f"It is not in the form that Hermes writes ({type(error).__name__}).")

    def set_variable(self, name: str, value: str) -> bool:
        """Add a variable to our `.env`. Returns False, and changes nothing, if the variable is already there."""
        if is_new := name not in read_variables(self.rehearsal / ENV_FILE):
            set_variable(self.rehearsal, name, value)
            if not self.dry_run:
                set_variable(self.home, name, value)
        return is_new

    def save_secret(self, name: str, secret: str) -> str:
        """Save a secret in `.env` under an unused name, and return the `${NAME}` that refers to it."""
        name = "HERMES_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
        while self.imported.environment.get(name, secret) != secret:
            name += "_2"
        self.set_variable(name, secret)
        return f"${{{name}}}"

    def set(self, kind: str, keys: tuple[str, ...], value: object, note: str = "", *, extend: bool = False) -> None:
        file = self.rehearsal / CONFIG_FILE
        before = file.read_bytes() if file.exists() else b""
        try:
            if not _assign(self.rehearsal, keys, value, extend):
                self.report(kind, ".".join(keys), "kept ours", "config.toml has it already.")
                return
            load_home(self.rehearsal)
        except Exception:
            file.write_bytes(before)
            raise
        if not self.dry_run:
            _assign(self.home, keys, value, extend)
        if not extend:
            self.moved(kind, ".".join(keys), note)


def as_list(value: Any) -> list[Any]:
    """Hermes accepts a single value, or none, wherever it takes a list."""
    return value if isinstance(value, list) else [value] if value else []


def _assign(folder: Path, keys: tuple[str, ...], value: Any, extend: bool) -> bool:
    with editing_settings(folder) as table:
        for key in keys[:-1]:
            table = table.setdefault(key, {})
        if keys[-1] not in table:
            table[keys[-1]] = value
        elif extend:
            table[keys[-1]].extend(one for one in value if one not in table[keys[-1]])
        else:
            return False
    return True
