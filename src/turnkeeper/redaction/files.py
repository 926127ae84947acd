"""Finding configured secrets in a file, and in what it unpacks to."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from turnkeeper.redaction import archives


class UnsearchableError(Exception):
    """An archive unpacks to more than is searched. The message is a clause."""


class FileSearch:
    """Its methods block."""

    def __init__(self, forms: Iterable[str], most_bytes: float, folder: Path | None = None) -> None:
        """`forms` are the secrets' spellings. `most_bytes` bounds all that is unpacked from a file, into `folder`."""
        self._needles = archives.Needles(forms)
        self._most_bytes, self._folder = most_bytes, str(folder) if folder else None
        self.is_in_the_bytes_of = self._needles.are_in

    def finds_a_secret(self, file: IO[bytes]) -> bool:
        """`file` must be a real file. Raises UnsearchableError."""
        if self._needles.are_in(file):
            return True
        return bool(self._needles.forms) and archives.is_an_archive(file) and self._unpacks_to_a_secret(file.fileno())

    def _unpacks_to_a_secret(self, descriptor: int) -> bool:
        task = json.dumps([descriptor, self._needles.forms, self._most_bytes, self._folder])
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        try:
            command = [sys.executable, "-I", "-S", archives.__file__]
            done = subprocess.run(command, input=task, capture_output=True, text=True, pass_fds=[descriptor])
        finally:
            # The child shares the position, which the caller's buffer knows.
            os.lseek(descriptor, position, os.SEEK_SET)
        if done.stdout not in (archives.FOUND, archives.CLEAN):
            raise UnsearchableError(done.stdout or "unpacking it failed, or took too long")
        return done.stdout == archives.FOUND
