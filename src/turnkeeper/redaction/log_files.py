"""Taking a deleted user's names out of the log files."""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

_TEXT = re.compile(rb'(?<="message":").*(?=","pid")')  # a line's message and traceback


def blank_in_logs(home: Path, names: Iterable[str]) -> None:
    """Each name is overwritten where it stands, since a running process may be adding to the file."""
    spellings = (json.dumps(name, ensure_ascii=False)[1:-1].encode() for name in sorted(names, key=len, reverse=True))
    named = re.compile(rb"(?<![\w\\])(?:%s)(?!\w)" % b"|".join(map(re.escape, spellings)))
    for path in home.glob("logs/turnkeeper.log*"):
        with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:  # It may have just been rotated.
            for line in _TEXT.finditer(file.read()):
                for found in named.finditer(line[0]):
                    file.seek(line.start() + found.start())
                    file.write(b"*" * len(found[0]))
