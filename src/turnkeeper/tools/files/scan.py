"""The work of `search_files`, as a script: only a process can be stopped in the middle of a regular expression.

It uses only the standard library, so that it starts quickly. Its argument is a descriptor, which holds the
request in JSON.
"""

import fnmatch
import io
import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeeper.tools.files.encoding import BAD_BYTE, is_misread, sniff
else:
    # The file beside this one, without the cost of importing the package.
    from encoding import BAD_BYTE, is_misread, sniff

_SKIPPED = {".git", ".hg", ".svn", ".venv", "venv", "node_modules", "__pycache__", ".tox"}
_SKIPPED |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_SYSTEM = ("/proc", "/sys", "/dev")
_LONGEST_LINE = 1_000_000  # a longer one is searched in pieces
_MOST_ALTERNATIVES = 1000
_WIDE = ("utf-16", "utf-32")
_MISREAD = "Text beyond ASCII is missed or shown wrongly there. Set encoding; read_file helps to find it."
_WARNING_BYTES = 250
_SHOWN = 300  # characters of a matching line


class Scan:
    def __init__(self, request: str) -> None:
        fields = json.loads(request)
        self.root: str = fields["root"]
        self.pattern: str = fields["pattern"]
        self.names_only: bool = fields["names_only"]
        self.glob: str = fields["glob"]
        self.limit: int = fields["limit"]
        self.codec: str = fields["codec"]
        self.misread: dict[str, None] = {}  # the files in another encoding, where that bears on the result
        self.room: int = fields["room"]
        self.workspace: str = fields["workspace"].rstrip("/") + "/"
        self.tmp: str | None = fields["tmp"]  # the folder that the model knows as /tmp
        # Paths under the root, in lower case. Each decides for all that is under it, down to the next of them.
        self.is_open: dict[str, bool] = {path.casefold(): is_open for path, is_open in fields["is_open"].items()}
        self.private = {tuple(inode) for inode in fields["private"]}

    def report(self) -> None:
        count = 0
        for count, line in enumerate(self._names() if self.names_only else self._contents(), 1):
            data = f"{line}\n".encode(errors="replace")
            self.room -= len(data)
            if count > self.limit or self.room < (_WARNING_BYTES if self.misread else 0):
                print(f"[The first {count - 1} matches. There are more: narrow the search.]")
                break
            os.write(1, data)  # unbuffered, so that a search that is killed has shown what it found
        if not count:
            print("[No matches.]")
        if self.misread:
            first, *others = self.misread
            name = first.encode(errors="replace")[-100:].decode(errors="ignore")
            files = f"{name} and {len(others)} more are" if others else f"{name} is"
            print(f"[{files} not valid {self.codec.upper()}. {_MISREAD}]")

    def _names(self) -> Iterator[str]:
        wanted = _glob(self.pattern if re.search(r"[*?\[{]", self.pattern) else f"*{self.pattern}*")
        return (self._shown(path) for path, _, _ in self._files() if wanted.match(self._tail(path)))

    def _contents(self) -> Iterator[str]:
        expression = re.compile(self.pattern)
        for path, name, folder in self._files():
            shown = self._shown(path)
            try:
                yield from self._matching_lines(shown, name, folder, expression)
            except UnicodeError:
                self.misread[shown] = None
            except OSError:  # unreadable, or gone by now
                continue

    def _matching_lines(self, shown: str, name: str, folder: int, expression: re.Pattern[str]) -> Iterator[str]:
        may_miss = not self.pattern.isascii()
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with io.BufferedReader(io.FileIO(descriptor)) as file:
            if (spelling := sniff(file.peek())) is None and not self.codec.startswith(_WIDE):
                return
            mark, codec = spelling if spelling and spelling[0] else (b"", self.codec)
            file.read(len(mark))
            text = io.TextIOWrapper(file, codec, "replace" if codec.startswith(_WIDE) else "surrogateescape")
            number = 1
            while line := text.readline(_LONGEST_LINE):
                found = expression.search(line.removesuffix("\n"))
                if (found or may_miss) and is_misread(line):
                    self.misread[shown] = None
                if found:
                    yield f"{shown}:{number}:{_excerpt(found)}"
                number += line.endswith("\n")

    def _shown(self, path: str) -> str:
        return path.replace(self.tmp, "/tmp", 1) if self.tmp else path.removeprefix(self.workspace)

    def _tail(self, path: str) -> str:
        """What a glob sees. Never a folder above both the workspace and the root, whose name is beside the point."""
        start = self.workspace if path.startswith(self.workspace) else self.root.rpartition("/")[0] + "/"
        return "/" + path.removeprefix(start)

    def _files(self) -> Iterator[tuple[str, str, int]]:
        """Each regular file's path, name and open folder. No link is followed."""
        wanted = _glob(self.glob or "*")
        for parent, names, folder in self._folders():
            for name in sorted(names):
                path = f"{parent}/{name}"
                if not wanted.match(self._tail(path)):
                    continue
                try:
                    status = os.lstat(name, dir_fd=folder)
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in self.private:
                    yield path, name, folder

    def _folders(self) -> Iterator[tuple[str, list[str], int]]:
        here = os.getcwd().rstrip("/")  # noqa: PTH109 - pathlib is slow to import
        above, _, name = self.root.rpartition("/")
        if here.casefold() == above.casefold() and name:  # we were started beside the root, so it is a file
            yield above, [name], os.open(".", os.O_RDONLY)
            return
        if here.casefold() != self.root.rstrip("/").casefold():
            sys.exit("The path changed while the search began. Search again.")
        closed: set[str] = set()  # folders that are entered only for something open further down
        for relative, folders, names, folder in os.fwalk("."):
            parent = here + relative[1:]
            shut = {
                name
                for name in folders + names
                if not self.is_open.get(f"{parent}/{name}".casefold(), parent not in closed)
            }
            closed.update(path for name in shut if self._leads_to_an_open_one(path := f"{parent}/{name}"))
            wanted = (name for name in folders if name not in shut or f"{parent}/{name}" in closed)
            folders[:] = sorted(name for name in wanted if name not in _SKIPPED and f"{parent}/{name}" not in _SYSTEM)
            yield parent, [name for name in names if name not in shut], folder

    def _leads_to_an_open_one(self, folder: str) -> bool:
        return any(is_open and path.startswith(f"{folder.casefold()}/") for path, is_open in self.is_open.items())


def _glob(pattern: str) -> re.Pattern[str]:
    """Matches the end of a path, from a slash on. `*` stays within a name, unless the pattern has a slash."""
    choices = _alternatives(pattern.removeprefix("./"))
    choices += [choice.replace("**/", "") for choice in choices if "**/" in choice]
    start = ".*/" if "/" in pattern else r".*/(?=[^/]*\Z)"
    return re.compile(f"(?s:{start})(?:{'|'.join(map(fnmatch.translate, choices))})")


def _alternatives(pattern: str) -> list[str]:
    """`*.{c,h}` is `*.c` and `*.h`."""
    if braces := re.fullmatch(r"(.*)\{([^{}]*)\}(.*)", pattern):
        choices = [start + choice + braces[3] for start in _alternatives(braces[1]) for choice in braces[2].split(",")]
        return choices[:_MOST_ALTERNATIVES]
    return [pattern]


def _excerpt(found: re.Match[str]) -> str:
    line = found.string
    start = max(0, min(found.start() - _SHOWN // 3, len(line) - _SHOWN))
    part = BAD_BYTE.sub("\ufffd", line[start : start + _SHOWN])
    return f"{'…' if start else ''}{part}{'…' if start + _SHOWN < len(line) else ''}"


if __name__ == "__main__":
    try:
        Scan(io.FileIO(int(sys.argv[1])).readall().decode()).report()
    except (re.error, OverflowError, RecursionError) as error:
        sys.exit(f"The pattern is not a valid regular expression: {error}. Put a backslash before a literal symbol.")
    except OSError as error:
        sys.exit(f"The search failed: {error.strerror}.")
