"""Opening a path that the file policy has allowed, so that nobody can swap the file after the check."""

import io
import os
import stat

from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.system.files import open_folder
from turnkeeper.tools.files.encoding import SNIFF_BYTES
from turnkeeper.tools.paths import check_hard_links
from turnkeeper.tools.protocol import ToolError

_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class CheckedPath:
    """A name in an open folder. `path` has its links resolved, and `shown` is what the model called it.

    No link is followed on the way to it: a background command could plant a link after the check, and so make us
    open a file that its sandbox hides. Inside `with`, an OSError becomes a ToolError.
    """

    def __init__(self, path: str, shown: str, home: GuardedHome, *, create: bool = False) -> None:
        self._parent, _, name = path.rpartition("/")
        self.name = name or "."
        self.shown = shown
        self._home = home
        self._create = create

    def __enter__(self) -> "CheckedPath":
        try:
            self.folder = open_folder(self._parent, create=self._create)
        except OSError as error:
            raise self._explained(error) from None
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        os.close(self.folder)
        if isinstance(error, OSError):
            raise self._explained(error) from None

    def _explained(self, error: OSError) -> ToolError:
        return ToolError(f"{self.shown[:500]}: {error.strerror}.")

    def is_a_folder(self) -> bool:
        return stat.S_ISDIR(os.lstat(self.name, dir_fd=self.folder).st_mode)

    def status(self) -> os.stat_result:
        """The status of a regular file. Anything else is refused, since even opening a pipe or device has effects."""
        status = os.lstat(self.name, dir_fd=self.folder)
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f'{self.shown} is a folder. To list it, use search_files with target="files".')
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{self.shown} is not a regular file, but a pipe, socket, device or broken link.")
        check_hard_links(self.shown, status, self._home)
        return status

    def open(self) -> io.BufferedReader:
        """Open the file for reading. Call `status` first, which checks that it is safe to open."""
        return io.BufferedReader(io.FileIO(os.open(self.name, _FILE, dir_fd=self.folder)), SNIFF_BYTES)
