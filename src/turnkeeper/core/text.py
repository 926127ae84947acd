"""Cleaning, shortening and quoting text for storage and display."""

import re

# Masking a shorter value ("ollama", "none") would hide ordinary words wherever they occur.
SHORTEST_SECRET = 8


def clean(text: str) -> str:
    """Replace NUL and lone surrogates, which databases refuse. Split surrogate pairs are joined."""
    if not text.isascii():
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "\ufffd")


def clip(text: str, limit: int) -> str:
    """Keep about `limit` characters from both ends, and say what is missing between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[len(text) - half :]}"


def size(text: str) -> int:
    """The length in bytes, as UTF-8."""
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clip_bytes(text: str, limit: int) -> str:
    """Like `clip`, to at most `limit` bytes."""
    if len(text) * 4 <= limit or len(data := text.encode(errors="replace")) <= limit:
        return text
    half = limit // 2 - 40
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{head}\n[… {len(data) - 2 * half:,} bytes left out …]\n{tail}"


def one_line(text: str, limit: int = 200) -> str:
    """Reduce text to one line of printable characters, which is safe in a log or on a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def spelled_out(text: str) -> str:
    """Escape invisible and direction-changing characters, so that a person sees exactly what they approve."""
    return "".join(c if c.isprintable() or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def fenced(text: str) -> str:
    """A Markdown code block that nothing in the text can end."""
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}\n{text.rstrip()}\n{fence}"


def count(number: float, noun: str, plural: str = "") -> str:
    """Format a quantity: "1 step", "90 steps"."""
    return f"{number:g} {noun if number == 1 else plural or noun + 's'}"


def fair_share(sizes: list[int], room: int) -> int:
    """The most bytes that any text may take, if the room that short texts leave goes to the long ones."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - position)):
            return share
        room -= size
    return max(sizes, default=0)
