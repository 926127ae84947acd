"""One import: where from, where to, and what became of each thing."""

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
    """Each setting is tried in `rehearsal`, a copy of our settings, and written to the home only if it loads there."""

    def __init__(self, source: Path, home: Path, rehearsal: Path, dry_run: bool) -> None:
        self.source, self.home, self.rehearsal, self.dry_run = source, home, rehearsal, dry_run
        self.variables = process_environment()  # as Hermes sees them, once its .env is read
        self.knows_its_keys = False
        self.lines: list[Line] = []
        for name in (CONFIG_FILE, ENV_FILE):
            if (home / name).exists():
                shutil.copy(home / name, rehearsal / name)

    @property
    def settled(self) -> Home:
        """The settings and variables as they now are, or would be."""
        return load_home(self.rehearsal)

    def moved(self, kind: str, name: str, note: str = "") -> None:
        self.say(kind, name, "would move" if self.dry_run else "moved", note)

    def say(self, kind: str, name: str, outcome: ImportStatus, why: str) -> None:
        why = why.replace(f"{self.rehearsal / CONFIG_FILE}: ", "")
        self.lines.append(Line(kind, one_line(clean(name), 60), outcome, one_line(clean(why), 400)))

    @contextlib.contextmanager
    def attempt(self, kind: str, name: str) -> Iterator[None]:
        """One thing that cannot be moved does not stop the rest."""
        try:
            yield
        except (TurnkeeperError, OSError) as error:
            self.say(kind, name, "not moved", str(error))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            self.say(kind, name, "not moved", f"It is not in the form that Hermes writes ({type(error).__name__}).")

    def set_variable(self, name: str, value: str) -> bool:
        """False if ours has it already."""
        if is_new := name not in read_variables(self.rehearsal / ENV_FILE):
            for folder in self._folders():
                set_variable(folder, name, value)
        return is_new

    def kept_apart(self, name: str, secret: str) -> str:
        """Put it in `.env`. Returns what the settings say in its place."""
        name = "HERMES_" + re.sub(r"[^A-Z0-9]+", "_", name.upper())
        while self.settled.environment.get(name, secret) != secret:
            name += "_2"
        self.set_variable(name, secret)
        return f"${{{name}}}"

    def set(
        self, kind: str, path: str | tuple[str, ...], value: object, note: str = "", *, extend: bool = False
    ) -> None:
        keys = tuple(path.split(".")) if isinstance(path, str) else path
        file = self.rehearsal / CONFIG_FILE
        before = file.read_bytes() if file.exists() else b""
        try:
            if not _assign(self.rehearsal, keys, value, extend):
                self.say(kind, ".".join(keys), "kept ours", "config.toml has it already.")
                return
            load_home(self.rehearsal)
        except Exception:
            file.write_bytes(before)
            raise
        if not self.dry_run:
            _assign(self.home, keys, value, extend)
        if not extend:
            self.moved(kind, ".".join(keys), note)

    def _folders(self) -> list[Path]:
        return [self.rehearsal] if self.dry_run else [self.rehearsal, self.home]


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
