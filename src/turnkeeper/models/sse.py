"""Server-sent events, split as bytes, because U+2028 must not end a line and a read may stop inside a character."""

from turnkeeper.models.errors import protocol_error

MOST_LINE_BYTES = 16 * 2**20

Event = tuple[bytes, bytes]  # its name, which may be empty, and its data


class Framer:
    __slots__ = ("_after_cr", "_data", "_name", "_unended")

    def __init__(self) -> None:
        self._unended = bytearray()
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, read: bytes) -> list[Event]:
        """The events that this read completes. A comment is a ping, and empty events are left out."""
        events, name, data = [], self._name, self._data
        for line in self._lines(read):
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line:
                if (joined := b"\n".join(data).strip()) or name == b"error":
                    events.append((name, joined))
                name = b""
                data.clear()
            elif line.startswith(b"event:"):
                name = line[6:].strip()
            elif line.startswith(b":"):
                events.append((b"ping", b""))
            elif line.startswith(b"error:"):  # older llama.cpp servers made up this field
                name = b"error"
                data.append(line[6:])
        self._name = name
        return events

    def _lines(self, read: bytes) -> list[bytes]:
        if self._after_cr:
            read = read.removeprefix(b"\n")
        self._after_cr = read.endswith(b"\r")
        lines = read.splitlines()
        rest = lines.pop() if lines and not read.endswith((b"\n", b"\r")) else b""
        if lines and self._unended:
            lines[0] = b"".join((self._unended, lines[0]))
            self._unended.clear()
        self._unended += rest
        if len(self._unended) > MOST_LINE_BYTES or max(map(len, lines), default=0) > MOST_LINE_BYTES:
            raise protocol_error("A line of the reply is longer than 16 MiB.")
        return lines
