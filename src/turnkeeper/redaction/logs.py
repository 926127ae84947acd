"""Masking the secrets in log records."""

import functools
import logging
import weakref
from typing import Any

from turnkeeper.redaction.scanner import Scanner

_scanners: "weakref.WeakKeyDictionary[Scanner, None]" = weakref.WeakKeyDictionary()
_shapes_only = Scanner(())


class MaskingFormatter(logging.Formatter):
    """The formatter of our own handlers. It masks the whole line, so it covers other libraries' records too."""

    def __init__(self, inner: logging.Formatter, scanner: Scanner) -> None:
        super().__init__()
        self._inner = inner
        self._scanner = scanner

    def format(self, record: logging.LogRecord) -> str:
        _drop_bad_arguments(record)
        return self._scanner.mask(self._inner.format(record))


def scrub_records(scanner: Scanner) -> None:
    """Mask the records of the `turnkeeper` loggers before any handler sees them, for as long as the scanner lives."""
    _scanners[scanner] = None
    _install()


@functools.cache
def _install() -> None:
    """Wraps the record factory. A logger's filter would miss child loggers, and a handler's filter other handlers."""
    make = logging.getLogRecordFactory()

    def make_scrubbed(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make(*arguments, **keywords)
        if str(record.name).partition(".")[0] == "turnkeeper":
            _scrub(record)
        return record

    logging.setLogRecordFactory(make_scrubbed)


def _mask(text: str) -> str:
    # Iterating would fail if another thread added a scanner. Shapes come last, as one may match only part of a secret.
    for reference in _scanners.keyrefs():
        if scanner := reference():
            text = scanner.mask_configured(text)
    return _shapes_only.mask(text)


def _scrub(record: logging.LogRecord) -> None:
    """Masks a record in place. Arguments and exceptions that hold no secret are kept, for structured handlers."""
    _drop_bad_arguments(record)
    message = record.getMessage()
    if (masked := _mask(message)) != message:
        record.msg, record.args = masked, ()
    if record.exc_info:
        traceback = logging.Formatter().formatException(record.exc_info)
        if (masked := _mask(traceback)) != traceback:
            record.exc_info, record.exc_text = None, masked
    if record.stack_info:
        record.stack_info = _mask(record.stack_info)


def _drop_bad_arguments(record: logging.LogRecord) -> None:
    """Drops arguments that do not fit their message, because `logging` would print them to stderr unmasked."""
    try:
        record.getMessage()
    except Exception as error:  # noqa: BLE001 - any `__str__` may raise, and logging must not
        template = record.msg if isinstance(record.msg, str) else "A message"
        record.msg, record.args = f"{template} (not formatted: {type(error).__name__})", ()
