"""Keeping a home's secrets out of its backup, and the note that says what a restored home lacks."""

import contextlib
import fnmatch
import io
import re
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from tomlkit.exceptions import TOMLKitError

from turnkeeper.app.wiring import load_home, schema
from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, read_bindings, read_text
from turnkeeper.config.home import process_environment
from turnkeeper.config.secrets import configured_secrets
from turnkeeper.config.settings import Settings
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import SHORTEST_SECRET
from turnkeeper.features.backup import settings
from turnkeeper.redaction.files import FileSearch, UnsearchableError
from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.redaction.spellings import spellings
from turnkeeper.redaction.vault import read_key

_SECRET_FILES = (".env*", "..env*", "#.env*", "*.env", "*.env.*", "*.env~", "*secret.key*")
_EXAMPLES = (".example", ".sample", ".template")
_LARGEST_REDACTED = 1 << 23
_MOST_UNPACKED = 10e9  # from one archive
_FIRST_MEMBER = r"state\.db|blobs/[0-9a-f]{64}-[0-9a-f]{12}"  # of a backup


class Redactor:
    """Decides whether each file is kept, redacted or left out, and records that for the restore note."""

    def __init__(self, home: Path, scratch: Path) -> None:
        """Archives are unpacked into the folder `scratch`, to be searched."""
        self.secrets = {secret for secret in _secrets_of(home) if len(secret) >= SHORTEST_SECRET}
        self.scanner = Scanner(self.secrets)
        self.to_seal = set(self.secrets)  # Suspected values too: a tool may have echoed one, and sealing is reversible.
        with contextlib.suppress(ConfigError, tomllib.TOMLDecodeError):
            self.to_seal |= settings.suspects_in(read_text(home / CONFIG_FILE))
        self.gaps: list[settings.Gap] = []
        self.left_out: list[str] = []
        self.unsearched: list[str] = []
        self.changed: list[str] = []
        self._variables = list(_variables_of(home))
        forms = {form for secret in self.secrets for form in spellings(secret)}
        self._search = FileSearch(forms, _MOST_UNPACKED, scratch)

    def refuses(self, name: str, path: Path) -> bool:
        """Whether to leave the path out: it is all secrets, or cannot be searched (git history, an earlier backup)."""
        own = name.rpartition("/")[2]
        is_secret = any(fnmatch.fnmatch(own, pattern) for pattern in _SECRET_FILES) and not own.endswith(_EXAMPLES)
        if is_refused := (is_secret and not path.is_dir()) or name in (".git", ENV_FILE) or _is_a_backup(path):
            self.left_out.append(name)
        return is_refused

    def contents(self, name: str, path: Path) -> bytes | Path | None:
        """Returns the path if the file holds no secret, else its redacted contents, or None to leave it out."""
        try:
            if _holds_settings(name, path):
                return self._settings(name, path)
            with path.open("rb") as file:
                if not self._search.finds_a_secret(file):
                    return path
            if path.stat().st_size <= _LARGEST_REDACTED and self._holds_a_secret(path):
                return self._checked(name, self.scanner.mask_configured(path.read_bytes().decode()))
        except UnsearchableError:
            self.unsearched.append(name)
            return None
        except (ConfigError, UnicodeDecodeError, tomllib.TOMLDecodeError, TOMLKitError):
            pass
        self.left_out.append(name)
        return None

    def objection_to(self, blob: IO[bytes]) -> str | None:
        """Returns why to leave a blob out, as a clause. It cannot be redacted, since its name is its hash."""
        try:
            return "holds a secret" if self._search.finds_a_secret(blob) else None
        except UnsearchableError as error:
            return f"cannot be searched for secrets, because {error}"

    def advice(self) -> list[str]:
        """Returns the steps that complete a restored home. Empty if nothing was removed."""
        lines = [_how_to_fill(gap) for gap in self.gaps]
        if self.left_out:
            lines.append(f"Put back what was left out for its secrets: {', '.join(self.left_out)}.")
        if self.unsearched:
            lines.append(
                f"Put back the archives that were too large to search for secrets: {', '.join(self.unsearched)}."
            )
        if self._variables:
            lines.append(f"{ENV_FILE} held {', '.join(self._variables)}.")
        if self.changed:
            lines.append(f"Secrets were replaced, by {MASK} or a variable, in: {', '.join(self.changed)}.")
        return lines

    def _settings(self, name: str, path: Path) -> bytes | Path | None:
        text, gaps = settings.redacted(written := read_text(path), self.scanner)
        if name != CONFIG_FILE:
            return path if text == written and not self._holds_a_secret(path) else self._checked(name, text)
        self.gaps = gaps
        return text.encode()

    def _checked(self, name: str, text: str) -> bytes | None:
        """Returns the redacted text, or None if a secret remains in a form that masking misses, such as UTF-16."""
        data = text.encode()
        is_clean = not self._search.is_in_the_bytes_of(io.BytesIO(data))
        (self.changed if is_clean else self.left_out).append(name)
        return data if is_clean else None

    def _holds_a_secret(self, path: Path) -> bool:
        with path.open("rb") as file:
            return self._search.is_in_the_bytes_of(file)


def _how_to_fill(gap: settings.Gap) -> str:
    if gap.is_part:
        return f"Set {gap.variable} in {ENV_FILE} to just the part of {gap.setting} that it replaces in {CONFIG_FILE}."
    return f"Set {gap.variable} in {ENV_FILE}, for {gap.setting} in {CONFIG_FILE}."


def _variables_of(home: Path) -> dict[str, str]:
    with contextlib.suppress(ConfigError):
        return {one.key: one.value for one in read_bindings(home / ENV_FILE) if one.key and one.value}
    return {}


def _secrets_of(home: Path) -> Iterator[str]:
    """Reads each source separately, so that an error in one source does not hide the secrets of another."""
    with contextlib.suppress(ConfigError):
        yield from load_home(home).secrets
    variables = _variables_of(home)
    yield from configured_secrets(Settings(), variables, variables | process_environment())
    with contextlib.suppress(ConfigError, tomllib.TOMLDecodeError):
        yield from settings.secrets_in(read_text(home / CONFIG_FILE))
    if key := read_key(home / "secret.key"):
        yield key.decode()


def _holds_settings(name: str, path: Path) -> bool:
    """Whether the file is our settings or a copy, which may hold older keys. One in a subfolder may be a project's."""
    folder, _, own = name.lower().rpartition("/")
    if not folder:
        return ".toml" in own or (own.startswith("config.") and own.endswith(("bak", "old", "orig", "backup", "save")))
    if "config" in own and ".toml" in own:
        with contextlib.suppress(ConfigError, tomllib.TOMLDecodeError):
            return set(tomllib.loads(read_text(path))) <= {*schema().__struct_fields__}
    return False


def _is_a_backup(path: Path) -> bool:
    if not (path.name.endswith((".gz", ".tgz")) and path.is_file()):
        return False
    with contextlib.suppress(tarfile.TarError, EOFError), tarfile.open(path, "r:gz") as archive:
        return (first := archive.next()) is not None and bool(re.fullmatch(_FIRST_MEMBER, first.name))
    return False
