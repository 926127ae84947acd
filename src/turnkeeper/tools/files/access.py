"""Opening a path that has been checked, so that what is opened is what was checked."""

import contextlib
import os
import stat

from turnkeeper.tools.home import GuardedHome
from turnkeeper.tools.protocol import ToolError

_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class Place:
    """A name in an open folder. `path` has its links resolved, and `shown` is what the model called it.

    No link is followed on the way there: a background command could plant one after the check, and so have us
    reach what its sandbox hides. Inside `with`, an OSError becomes a ToolError.
    """

    def __init__(self, path: str, shown: str, home: GuardedHome, *, create: bool = False) -> None:
        *self._parents, name = path[1:].split("/")
        self.name = name or "."
        self.shown = shown
        self._home = home
        self._create = create

    def __enter__(self) -> "Place":
        self.folder = os.open("/", _FOLDER)
        try:
            for name in self._parents:
                self._descend(name)
        except OSError as error:
            self.__exit__(OSError, error, None)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        os.close(self.folder)
        if isinstance(error, OSError):
            raise ToolError(f"{self.shown[:500]}: {error.strerror}.") from None

    def _descend(self, name: str) -> None:
        if self._create:
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, dir_fd=self.folder)
        parent, self.folder = self.folder, os.open(name, _FOLDER, dir_fd=self.folder)
        os.close(parent)

    def status(self) -> os.stat_result:
        """Of a regular file. Anything else is refused unopened: merely opening a pipe or a device has effects."""
        status = os.lstat(self.name, dir_fd=self.folder)
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f'{self.shown} is a folder. To list it, use search_files with target="files".')
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{self.shown} is not a regular file, but a pipe, socket, device or broken link.")
        self._home.check_hard_links(self.shown, status)
        return status

    def open(self) -> int:
        """For reading, once `status` has passed."""
        return os.open(self.name, _FILE, dir_fd=self.folder)
