"""A space's cookies and site storage, as records in one file.

Chromium's own profile folder can serve only one process. Here each browser writes only the records that it changed,
under a lock, so any number of sessions and processes can share a profile.
"""

import logging
from pathlib import Path

import msgspec

from turnkeeper.features.browser.messages import COOKIE, Changes, changed
from turnkeeper.system.files import changing, replace_file

log = logging.getLogger(__name__)
_MOST_BYTES = 4_000_000  # of cookies, and as many again of storage
_MOST_STORAGE_RECORDS = 40  # each makes a browser start more slowly


class Profile:
    """Every method blocks."""

    def __init__(self, folder: str) -> None:
        self._file = Path(folder, "records.json")

    def create(self) -> None:
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def read(self) -> dict[str, str]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=dict[str, str])
        except FileNotFoundError:
            return {}
        except ValueError:
            log.warning("%s is damaged, so the browser starts without its cookies.", self._file)
            return {}

    def change(self, changes: Changes) -> None:
        """Raises OSError if the folder has been erased: a deleted user's cookies must not come back."""
        if changes:
            with changing(self._file.parent):
                records = changed(self.read(), changes)
                cookies = [key for key in records if key.startswith(COOKIE)]
                storage = [key for key in records if not key.startswith(COOKIE)][-_MOST_STORAGE_RECORDS:]
                kept = _latest(records, cookies) | _latest(records, storage)
                replace_file(self._file, msgspec.json.encode(kept).decode(), 0o600)


def _latest(records: dict[str, str], keys: list[str]) -> dict[str, str]:
    """The last of these records that fit."""
    room, kept = _MOST_BYTES, []
    for key in reversed(keys):
        if (size := len(key) + len(records[key])) <= room:
            room -= size
            kept.append(key)
    return {key: records[key] for key in reversed(kept)}
