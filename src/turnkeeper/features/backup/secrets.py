"""Keeping a home's secrets out of its backup, and the note that says what a restored home lacks."""

import bz2
import contextlib
import fnmatch
import gzip
import io
import lzma
import tarfile
import tomllib
import zipfile
import zlib
from collections.abc import Callable, Iterator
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
from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.redaction.spellings import spellings
from turnkeeper.redaction.vault import read_key

_SECRET_FILES = (".env*", "..env*", "#.env*", "*.env", "*.env.*", "*.env~", "*secret.key*")
_EXAMPLES = (".example", ".sample", ".template")
_CHUNK = 1 << 23
_COMPRESSIONS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".tgz": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}


class Redactor:
    """Decides whether each file is kept, redacted or left out, and records that for the restore note."""

    def __init__(self, home: Path) -> None:
        self.secrets = {secret for secret in _secrets_of(home) if len(secret) >= SHORTEST_SECRET}
        self.scanner = Scanner(self.secrets)
        self.to_seal = set(self.secrets)  # Suspected values too: a tool may have echoed one, and sealing is reversible.
        with contextlib.suppress(ConfigError, tomllib.TOMLDecodeError):
            self.to_seal |= settings.suspects_in(read_text(home / CONFIG_FILE))
        self.gaps: list[settings.Gap] = []
        self.left_out: list[str] = []
        self.changed: list[str] = []
        self._variables = list(_variables_of(home))
        self._forms = {form.encode() for secret in self.secrets for form in spellings(secret)}
        self._forms |= {secret.encode("utf-16-le")[:-1] for secret in self.secrets}  # [:-1] fits both byte orders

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
            if not self._holds_a_secret(path):
                if not self._unpacks_to_a_secret(path):
                    return path
            elif path.stat().st_size <= _CHUNK:
                return self._checked(name, self.scanner.mask_configured(path.read_bytes().decode()))
        except (ConfigError, UnicodeDecodeError, tomllib.TOMLDecodeError, TOMLKitError):
            pass
        self.left_out.append(name)
        return None

    def advice(self) -> list[str]:
        """Returns the steps that complete a restored home. Empty if nothing was removed."""
        lines = [_how_to_fill(gap) for gap in self.gaps]
        if self.left_out:
            lines.append(f"Put back what was left out for its secrets: {', '.join(self.left_out)}.")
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
        is_clean = not any(form in data for form in self._forms)
        (self.changed if is_clean else self.left_out).append(name)
        return data if is_clean else None

    def _holds_a_secret(self, path: Path) -> bool:
        with path.open("rb") as file:
            return self._is_in(file)

    def _is_in(self, stream: IO[bytes] | io.BufferedIOBase) -> bool:
        overlap, window = max(map(len, self._forms), default=0), b""
        while overlap and (chunk := stream.read(_CHUNK)):
            window = window[-overlap:] + chunk
            if any(form in window for form in self._forms):
                return True
        return False

    def _unpacks_to_a_secret(self, path: Path) -> bool:
        """Whether the file is an archive that holds a secret. A damaged or encrypted archive gives nothing away."""
        with contextlib.suppress(OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
            if unpack := _COMPRESSIONS.get(path.suffix.lower()):
                with unpack(path) as stream:
                    return self._is_in(stream)
            if zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive:
                    return any(self._is_in(archive.open(member)) for member in archive.infolist())
        return False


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
        return (first := archive.next()) is not None and first.name == "state.db"
    return False
