"""Reading and writing files that the agent's own commands can reach too, and so may have replaced by a link."""

import contextlib
import functools
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.config.files import read_text, text_of
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import inside
from turnkeeper.system.files import changing, replace_file
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.paths import check_hard_links, in_the_home, real_path
from turnkeeper.tools.protocol import ToolError

_MOST_BYTES = 1_000_000


class GuardedFiles:
    def __init__(self, home: Path, space: Space) -> None:
        self._private, self._is_confined = GuardedHome(home), space.is_confined
        self._own = None if space.name == OWNER else space.folder(Path(self._private.path))

    def read(self, file: Path) -> str:
        """The file's text, which is empty if there is no such file. Raises ToolError."""
        try:
            status = file.stat()
            if self._own and (inside(real := real_path(str(file), file.parent), str(self._own)) or self._is_confined):
                return self._read_own(file, real)
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except (OSError, ValueError) as error:
            raise ToolError(f"{file} cannot be read ({error}).") from None
        return self._read(file, status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)

    def _read_own(self, file: Path, real: str) -> str:
        """No link is followed once the path has been checked, since a background command could have swapped one in."""
        if not inside(real, str(self._own)):
            raise ToolError(f"{file} leads outside {self._own}, so it is not read.")
        with CheckedPath(real, str(file), self._private) as place:
            if place.status().st_size > _MOST_BYTES:
                raise ToolError(f"{file} is not a text file of up to 1 MB.")
            with place.open() as opened:
                data = opened.read(_MOST_BYTES)
        try:
            return clean(text_of(data, file))
        except ConfigError as error:
            raise ToolError(str(error)) from None

    @functools.lru_cache(maxsize=512)  # noqa: B019 - the instances are few, and are cached too
    def _read(self, file: Path, *_version: int) -> str:
        status = file.stat()
        if self._private.is_private(real_path(str(file), file.parent)):
            raise in_the_home(str(file))
        check_hard_links(str(file), status, self._private)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
            raise ToolError(f"{file} is not a text file of up to 1 MB.")
        try:
            return clean(read_text(file))
        except ConfigError as error:
            raise ToolError(str(error)) from None

    @contextlib.contextmanager
    def changing(self, folder: Path) -> Iterator[None]:
        """Lock the folder against other turns and processes. This blocks."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with changing(folder):
            yield

    def write(self, folder: Path, file: Path, text: str) -> None:
        check_within(folder, file)
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, text, 0o600)


guarded_files_of = functools.lru_cache(maxsize=256)(GuardedFiles)


def check_within(folder: Path, file: Path) -> None:
    if not inside(os.path.realpath(file), os.path.realpath(folder)):
        raise ToolError(f"{file} leads outside {folder}, so it is left alone.")
