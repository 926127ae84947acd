"""Copying files between the workspace and a browser, which cannot see it. Everything here blocks."""

import contextlib
import io
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from turnkeeper.core.files import safe_name, shown_size
from turnkeeper.features.browser.messages import DOWNLOADS, UPLOAD, Reply
from turnkeeper.features.browser.settings import BrowserSettings
from turnkeeper.sandbox.home import GuardedHome
from turnkeeper.sandbox.paths import Access
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.saving import names_to_try
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.leaving import refuse_secrets_in
from turnkeeper.tools.protocol import Context, ToolError

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL  # this follows no link


def copy_uploads(
    paths: Sequence[str], scratch: Path, home: GuardedHome, limit: int, secrets: Sequence[str]
) -> tuple[str, ...]:
    """Copy files that the file policy has allowed, and return the copies' paths. Raises ToolError, and leaves none."""
    copies = []
    with contextlib.ExitStack() as undo:
        for path in paths:
            with CheckedPath(path, path, home) as source:
                if source.status().st_size > limit:
                    raise ToolError(f"{path} is larger than {shown_size(limit)}, so nothing was clicked or uploaded.")
                folder = tempfile.mkdtemp(prefix=UPLOAD, dir=scratch)
                undo.callback(shutil.rmtree, folder, ignore_errors=True)
                copies.append(f"{folder}/{source.name}")
                with source.open() as data, CheckedPath(copies[-1], path, home) as copy:
                    _write(data, copy.name, copy.folder)
                    with copy.open() as copied:
                        refuse_secrets_in(copied, path, secrets, limit, scratch.parent)
        undo.pop_all()
    return tuple(copies)


def save_all(reply: Reply, scratch: Path, context: Context, sandbox: Sandbox, settings: BrowserSettings) -> list[str]:
    """Save the reply's screenshot and downloads in the workspace, and return a note on each."""
    notes = []
    if reply.screenshot:
        try:
            name = time.strftime("%Y%m%d-%H%M%S.png")
            path = _save(io.BytesIO(reply.screenshot), "screenshots", name, context, sandbox)
            notes.append(f"The screenshot is saved as {path}")
        except ToolError as error:
            notes.append(f"The screenshot was not saved: {error}")
    for download in reply.downloads:
        name = safe_name(download.name)
        try:
            with CheckedPath(f"{scratch}/{DOWNLOADS}/{safe_name(download.file)}", name, sandbox.home) as source:
                size = source.status().st_size
                with source.open() as data:
                    os.unlink(source.name, dir_fd=source.folder)
                    if size > settings.max_file_bytes:
                        raise ToolError(f"it is larger than {shown_size(settings.max_file_bytes)}.")
                    notes.append(f"Downloaded {_save(data, DOWNLOADS, name, context, sandbox)} ({shown_size(size)})")
        except ToolError as error:
            notes.append(f"The download {name} was not saved: {error}")
    return notes


def _save(data: BinaryIO, folder: str, name: str, context: Context, sandbox: Sandbox) -> str:
    """Write a new file in a folder of the workspace, under the first free name. Returns its relative path."""
    policy, path = sandbox.policy(context.workspace, context.session, context.space), f"{context.workspace}/{folder}"
    if policy.access(f"{path}/{name}") is Access.GUARDED:  # An editor would run it under its own name.
        name += ".download"
    if policy.access(f"{path}/{name}") is not Access.WRITE:
        raise ToolError(f"tools may not write in {folder}/.")
    names = names_to_try(name)
    with CheckedPath(f"{path}/{name}", f"{folder}/", sandbox.home, create=True) as target:
        while True:
            with contextlib.suppress(FileExistsError):
                _write(data, name := next(names), target.folder)
                return f"{folder}/{name}"


def _write(data: BinaryIO, name: str, folder: int) -> None:
    descriptor = os.open(name, _NEW_FILE, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            shutil.copyfileobj(data, file)
    except OSError:
        os.unlink(name, dir_fd=folder)
        raise
