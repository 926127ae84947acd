"""Everything that a command prints passes through here, so that no text can send escape codes to the terminal."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

import msgspec

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_results: ContextVar[TextIO] = ContextVar("results")


def mend_streams() -> None:
    """Make the standard streams usable even if one was closed, or if the locale cannot encode some character."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115 - for the life of the process
        stream = getattr(sys, name)
        stream.reconfigure(encoding="utf-8" if stream.encoding == "ascii" else None, errors="backslashreplace")


@contextlib.contextmanager
def results_only() -> Iterator[None]:
    """Keep standard output for `say` and `say_json`. What a hook prints must not get into an answer."""
    with _moved_stdout(_results.get(sys.stdout)) as results, contextlib.redirect_stdout(sys.stderr):
        before = _results.set(results)
        try:
            yield
        finally:
            _results.reset(before)


@contextlib.contextmanager
def _moved_stdout(stream: TextIO) -> Iterator[TextIO]:
    """Yield a copy of standard output, and point descriptor 1 at standard error, for programs that hooks start."""
    if stream is not sys.__stdout__:
        yield stream
        return
    own = os.fdopen(os.dup(1), "w", encoding=stream.encoding, errors=stream.errors)
    os.dup2(sys.stderr.fileno(), 1)
    try:
        yield own
    finally:
        os.dup2(own.fileno(), 1)
        with contextlib.suppress(OSError):  # The write that failed has raised already.
            own.close()


def reachable(file: Path) -> Path:
    """Map /dev/stdout to the descriptor that `results_only` moved it to. Other paths are unchanged."""
    is_ours = str(file) in ("/dev/stdout", "/dev/fd/1")
    return Path("/dev/fd", str(_results.get(sys.stdout).fileno())) if is_ours else file


def plain(text: str) -> str:
    """Escape control characters, as in \\x1b, except for line ends and tabs."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def say(text: str) -> None:
    """Print a result on standard output."""
    _write(_results.get(sys.stdout), plain(text))


def note(text: str, *, dim: bool = False, end: str = "\n") -> None:
    """Print progress or a notice on standard error. A failed write is ignored, so that the turn goes on."""
    with contextlib.suppress(OSError):
        _write(sys.stderr, f"\x1b[2m{plain(text)}\x1b[0m" if dim and sys.stderr.isatty() else plain(text), end)


def say_json(value: object) -> None:
    """Print JSON as UTF-8 in any locale, and also escape the control characters that JSON itself leaves raw."""
    data = _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(value).decode()).encode()
    stream = _results.get(sys.stdout)
    stream.buffer.write((msgspec.json.format(data) if stream.isatty() else data) + b"\n")
    stream.flush()


def say_either(value: object, text: str, as_json: bool) -> None:
    if as_json:
        say_json(value)
    else:
        say(text)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Align the rows in columns. Nothing is cut or wrapped, so an id can be copied."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)


def _write(stream: TextIO, text: str, end: str = "\n") -> None:
    stream.write(text + end)
    stream.flush()


def confirm(question: str, otherwise: str = "Nothing was deleted.") -> None:
    """Ask, and exit unless the answer is yes."""
    note(f"{question} [y/N] ", end="")
    if sys.stdin.buffer.readline().strip().lower() not in (b"y", b"yes"):
        note(otherwise)
        raise SystemExit(1)
