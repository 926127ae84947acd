"""Where the log goes, and how its lines look."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler

import msgspec

from turnkeeper.commandline import output
from turnkeeper.config.home import Home
from turnkeeper.core.text import clean
from turnkeeper.core.turns import instant
from turnkeeper.redaction.logs import MaskingFormatter
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.system.logs import current_turn

_FILE_BYTES = 5_000_000
_OLD_FILES = 2


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": instant(record.created), "level": record.levelname.lower(), "logger": record.name}
        if turn := getattr(record, "turn", None) or current_turn.get():
            line["turn"] = turn
        line["message"] = clean(record.getMessage())
        if traceback := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            line["traceback"] = clean(traceback)
        return msgspec.json.encode({**line, "pid": record.process}).decode()


class _File(RotatingFileHandler):
    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """The inherited method is slow: it formats each record a second time, and makes two calls to stat."""
        return self.stream is not None and self.stream.tell() >= self.maxBytes


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.note(self.format(record))


class _Sentence(logging.Formatter):
    """Formats only the message. Tracebacks go to the log file."""

    def format(self, record: logging.LogRecord) -> str:
        return record.getMessage()


def _is_for_the_user(record: logging.LogRecord) -> bool:
    """Select our own warnings, such as a full disk. A turn's ending is left out, because it has its own notice."""
    return record.levelno >= logging.WARNING and record.name.startswith("turnkeeper") and not hasattr(record, "turn")


@contextmanager
def logging_to(home: Home, *, as_service: bool = False) -> Iterator[None]:
    """Log our records from INFO up, and other libraries' warnings. A service also writes them to standard error."""
    root, file, terminal = logging.getLogger(), home.path / "logs" / "turnkeeper.log", _Terminal()
    formats: dict[logging.Handler, logging.Formatter] = {terminal: _Sentence()}
    if not as_service:
        terminal.addFilter(_is_for_the_user)
    elif not sys.stderr.isatty():
        formats[terminal] = _JsonLines()
    try:
        file.parent.mkdir(mode=0o700, exist_ok=True)
        formats[_File(file, "a", _FILE_BYTES, _OLD_FILES, "utf-8")] = _JsonLines()
    except OSError as error:
        output.note(f"Going on without a log, as {file} cannot be written ({error.strerror}).")
    logging.raiseExceptions = False  # Print no traceback for a full disk, or for two processes rotating at once.
    logging.getLogger("turnkeeper").setLevel(logging.INFO)
    scanner = Scanner(home.secrets)
    for handler, inner in formats.items():
        handler.setFormatter(MaskingFormatter(inner, scanner))
        root.addHandler(handler)
    try:
        yield
    finally:
        for handler in formats:
            root.removeHandler(handler)
            with suppress(OSError):
                handler.close()
