"""The lines that were typed in earlier chats, for Up and Ctrl-R.

For a message the file holds only the id of its turn, and the text is read from the store. So whatever deletes a turn,
in any process, also takes it out of the history, and a secret that is configured later is never recalled.
"""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.errors import NotFoundError
from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.service.records import Records
from turnkeeper.system.files import changing, replace_file
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.file_secrets import masked_alike

log = logging.getLogger(__name__)
FILE = "chat-history.jsonl"
_MOST_ENTRIES = 1000
_LONGEST_COMMAND = 2000


class _Entry(Struct, frozen=True, omit_defaults=True):
    user: str
    text: str = ""  # a command, or the space before a message that keeps it from being one
    turn: str = ""  # of a message
    session: str = ""  # that a command was typed in, and is deleted with


class InputHistory:
    def __init__(self, home: Path, records: Records) -> None:
        self._file, self._records, self._user = home / FILE, records, records.principal.user
        self._unsaved: list[_Entry] = []

    async def lines(self, scanner: Scanner) -> list[str]:
        """Oldest first. A line that was typed again has only its latest place."""
        entries = await self.prune()
        inputs = await self._records.inputs([one.turn for one in entries if one.turn])
        typed = [one.text + inputs.get(one.turn, "") for one in entries]
        newest_first = dict.fromkeys(line for line in reversed(typed) if line.strip() and MASK not in line)
        return [line for line in reversed(newest_first) if not scanner.find(line)]

    async def prune(self) -> list[_Entry]:
        """Erase the user's commands whose session has been deleted, and return the user's other entries."""
        own, gone = [one for one in await in_thread(self._read) if one.user == self._user], set[_Entry]()
        for session in {one.session for one in own} - {""}:
            try:
                await self._records.session(session)
            except NotFoundError:
                gone.update(one for one in own if one.session == session)
        if gone:
            await in_thread(self._change, lambda entries: [one for one in entries if one not in gone])
        return [one for one in own if one not in gone]

    def add_message(self, line: str, turn: str) -> None:
        self._unsaved.append(_Entry(self._user, " " * line[:1].isspace(), turn))

    def add_command(self, line: str, scanner: Scanner) -> None:
        """A command that seems to hold a secret is left out, since with a mask in it nobody could use it."""
        if len(line) <= _LONGEST_COMMAND and not scanner.find(line) and masked_alike(line, "", scanner)[0] == line:
            self._unsaved.append(_Entry(self._user, line))

    async def save(self, session: str | None) -> None:
        added = [one if one.turn else replace(one, session=session or "") for one in self._unsaved]
        self._unsaved = []
        if added:
            await in_thread(self._change, lambda entries: [*entries, *added][-_MOST_ENTRIES:])

    def _read(self) -> list[_Entry]:
        entries = []
        with contextlib.suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with contextlib.suppress(ValueError, RecursionError):
                    entries.append(msgspec.json.decode(line, type=_Entry))
        return entries

    def _change(self, change: Callable[[list[_Entry]], list[_Entry]]) -> None:
        """The file is read again under the lock, because another chat may have added to it."""
        try:
            with changing(self._file.parent):
                replace_file(self._file, msgspec.json.Encoder().encode_lines(change(self._read())).decode(), 0o600)
        except OSError as error:
            log.warning("The chat's input history could not be saved: %s", error)
