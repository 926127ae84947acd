"""Putting a message's files into the workspace, in the process that runs its turn."""

import os
from pathlib import Path

from turnkeeper.config.users import INBOX
from turnkeeper.core.errors import DamageError
from turnkeeper.core.files import Attachment, safe_name
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.blobs.rows import sha256_of
from turnkeeper.system.saving import has_content, save_anew
from turnkeeper.system.threads import in_thread


async def save(blobs: Blobs, workspace: Path, file: Attachment, *, is_new: bool) -> tuple[str | None, str]:
    """Return the file's path in the workspace, and what the model must be told if that is not the expected one.

    The agent may have edited the file of an earlier message, so such a file is saved only if it is missing.
    """
    expected, content = f"{workspace}/{file.path}", (file.bytes, sha256_of(file.blob))
    if await in_thread(lambda: has_content(expected, *content) if is_new else os.path.lexists(expected)):
        return file.path, ""
    folder, _, name = file.path.rpartition("/")
    try:
        async with blobs.opened(file.blob) as source:
            name = name if folder == INBOX else safe_name(name)
            saved = await in_thread(save_anew, f"{workspace}/{INBOX}", name, source, *content)
    except (OSError, DamageError) as error:
        cause = error.strerror if isinstance(error, OSError) else "its stored copy is missing or damaged"
        return None, f"[{file.path} could not be saved in the workspace: {cause}. Tell the user.]"
    path = saved.removeprefix(f"{workspace}/")
    return path, "" if path == file.path else f"[{file.path} has been changed. The file as attached is {path}]"
