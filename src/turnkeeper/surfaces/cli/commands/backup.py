"""`turnkeeper backup`."""

import contextlib
import os
import tarfile
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.config.files import CONFIG_FILE, read_text
from turnkeeper.config.home import Home, home_path
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.store.sqlite.snapshot import take
from turnkeeper.surfaces.cli import output

# Beginnings of names, so that a write-ahead log or a `.env.old` goes with its file.
_NEVER = ("state.db", "owners", "leader.lock", "logs", "turnkeeper-backup-")
_SECRET = ("secret.key", ".env")


def command(
    file: Annotated[Path, typer.Argument(help="The .tar.gz to write, or a folder to write it in.")] = Path(),
    with_secrets: Annotated[bool, typer.Option("--with-secrets", help="Include secret.key and .env.")] = False,
) -> None:
    home, target = home_path(), _target(file)
    if not any(home.iterdir()):
        raise InvalidInputError(f"There is nothing to back up in {home}. Check TURNKEEPER_HOME, and who you run as.")
    left_out = _NEVER if with_secrets else _NEVER + _SECRET
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix="turnkeeper-backup-") as folder:
            snapshot, draft = Path(folder, "state.db"), Path(folder, "draft")
            take(home / "state.db", snapshot, time.time())
            _pack(draft, home, snapshot, left_out)
            draft.rename(target)
    except OSError as error:
        cure = "Check that its folder exists and has room, and that you may read all of the home."
        raise InvalidInputError(f"The backup {target} was not written: {error}. {cure}") from None
    output.say(str(target))
    with contextlib.suppress(ConfigError):
        if Home.load(home).settings.store.url:
            output.tell("The turns are in PostgreSQL, and not in this archive. Back them up with pg_dump.")
    if not with_secrets:
        _say_what_is_secret(home)


def _target(file: Path) -> Path:
    target = file / f"turnkeeper-backup-{datetime.now():%Y%m%d-%H%M%S}.tar.gz" if file.is_dir() else file
    if target.exists():
        raise InvalidInputError(f"{target} exists already. Move it away, or give another name.")
    return target


def _pack(draft: Path, home: Path, snapshot: Path, left_out: tuple[str, ...]) -> None:
    """A link in the home itself, say into a dotfiles repository, is followed. Deeper ones stay links."""
    draft.touch(mode=0o600)
    snapshot.chmod(0o600)

    def unless_ours(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if member.name.endswith(snapshot.parent.name) else member

    with draft.open("wb") as stream:
        with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
            archive.add(snapshot, snapshot.name)
            for path in sorted(home.iterdir()):
                if not path.name.startswith(left_out) and path.exists():
                    archive.add(path.resolve(), path.name, filter=unless_ours)
        stream.flush()
        os.fsync(stream.fileno())


def _say_what_is_secret(home: Path) -> None:
    if names := [name for name in _SECRET if (home / name).exists()]:
        output.tell(f"Left out: {' and '.join(names)}. Keep a copy elsewhere, or use --with-secrets.")
    try:
        written = read_text(home / CONFIG_FILE)
        if any(secret in written for secret in Home.load(home).secrets):
            output.tell(f"{CONFIG_FILE} holds a secret, and so does the backup. Move it to .env, and write ${{NAME}}.")
    except ConfigError:  # wrong settings are worth a backup too
        output.tell(f"The settings do not load, so nothing was checked: a key in {CONFIG_FILE} is in the backup too.")
