"""Taking a deleted user's names out of the log files."""

import contextlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

_TEXT = re.compile(r'(?<="message":").*(?=","pid")')  # a line's message and traceback
# A whole name, and not a part of "ann-marie" or "telegram:1". It may follow a line break, which JSON writes as \n.
_NAME = r"(?:(?<![\w\\])(?<!\w[-.:@])|(?<=\\n))(?:{})(?![-.:@]?\w)"


def blank_in_logs(home: Path, names: Iterable[str]) -> None:
    """Each name is overwritten where it stands, since a running process may be adding to the file."""
    spellings = (json.dumps(name, ensure_ascii=False)[1:-1] for name in sorted(names, key=len, reverse=True))
    named = re.compile(_NAME.format("|".join(map(re.escape, spellings))))
    for path in home.glob("logs/turnkeeper.log*"):
        with contextlib.suppress(FileNotFoundError), path.open("r+b") as file:  # It may have just been rotated.
            text = file.read().decode(errors="surrogateescape")
            blanked = _TEXT.sub(lambda line: named.sub(lambda name: "*" * len(name[0].encode()), line[0]), text)
            file.seek(0)
            file.write(blanked.encode(errors="surrogateescape"))
