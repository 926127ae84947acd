"""`turnkeeper store`."""

from typing import Annotated

import typer

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import flags, output
from turnkeeper.core.errors import ConflictError, InvalidInputError, NotFoundError
from turnkeeper.store.blobs.bucket import Bucket
from turnkeeper.store.opening import need_the_cluster_extra
from turnkeeper.store.sqlite.owners import is_in_use

command = typer.Typer()


@command.command()
async def copy(
    url: Annotated[str, typer.Argument(help="An empty PostgreSQL database. Default: [store] url.")] = "",
    as_json: flags.Json = False,
) -> None:
    """Copy state.db and its files into PostgreSQL, or the files into a bucket. Both stay as they are."""
    need_the_cluster_extra()
    from turnkeeper.store.postgres.copying import copy
    from turnkeeper.store.postgres.database import Database

    home = load_home()
    path = home.path / "state.db"
    if not (url := url or home.settings.store.url):
        raise InvalidInputError("There is nowhere to copy to. Set [store] url, or give the URL.")
    if not path.exists():
        raise NotFoundError(f"There is no {path} to copy.")
    if is_in_use(home.path / "owners"):
        raise ConflictError(f"Another process is using {path}, and its later writes would be lost. Stop it first.")
    bucket = Bucket(blobs_url, home.environment) if (blobs_url := home.settings.store.blobs_url) else None
    counts = await copy(path, Database(url), bucket)
    if as_json:
        output.say_json(counts)
    else:
        output.say(output.table([("TABLE", "ROWS"), *counts.items()]))
        output.note("Every table and file reads back the same. With [store] url set, give each node this secret.key.")
