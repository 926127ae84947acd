"""`turnkeeper backup`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.commandline import output
from turnkeeper.config.home import home_path
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.features.backup import archive


def command(
    file: Annotated[Path, typer.Argument(help="The .tar.gz to write, or a folder to write it in.")] = Path(),
    with_secrets: Annotated[
        bool, typer.Option("--with-secrets", help="Include secret.key, .env and the keys in other files.")
    ] = False,
) -> None:
    home = home_path()
    target = file / f"turnkeeper-backup-{datetime.now():%Y%m%d-%H%M%S}.tar.gz" if file.is_dir() else file
    if target.exists():
        raise InvalidInputError(f"{target} exists already. Move it away, or give another name.")
    if not any(home.iterdir()):
        raise InvalidInputError(f"There is nothing to back up in {home}. Check TURNKEEPER_HOME, and who you run as.")
    try:
        steps = archive.write(home, target, with_secrets=with_secrets)
    except OSError as error:
        advice = "Check that its folder exists and has room, and that you may read all of the home."
        raise InvalidInputError(f"The backup {target} was not written: {error}. {advice}") from None
    output.say(str(target))
    if steps:
        output.note("\n- ".join([f"A restore takes these steps, which are in its {archive.NOTE} too:", *steps]))
    if steps and not with_secrets:
        output.note("Keep a copy of the secrets elsewhere, or use --with-secrets.")
