"""Checking a file that is about to leave the machine. No mask can be put on a secret in it."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from turnkeeper.redaction.files import FileSearch, UnsearchableError
from turnkeeper.tools.protocol import ToolError

_UNPACKED = 10  # how many times the largest file an archive may unpack to


def refuse_secrets_in(copy: IO[bytes], name: str, forms: Iterable[str], largest: float, folder: Path) -> None:
    """Pass a copy, since a background command could still change the original. Archives unpack into `folder`.

    This blocks. It raises ToolError.
    """
    try:
        if FileSearch(forms, largest * _UNPACKED, folder).finds_a_secret(copy):
            raise ToolError(f"{name} holds a configured secret, such as an API key, so it is never sent.")
    except UnsearchableError as error:
        raise ToolError(f"{name} cannot be checked for secrets, because {error}. Send it in parts.") from None
