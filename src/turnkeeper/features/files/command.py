"""`turnkeeper files`."""

from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_records
from turnkeeper.core.files import shown_size
from turnkeeper.core.text import clean
from turnkeeper.core.turns import instant
from turnkeeper.store.files import StoredFile
from turnkeeper.system.threads import in_thread

command = typer.Typer()
_Id = Annotated[str, typer.Argument(metavar="ID", help="The id of an upload, or of a file that a turn has sent.")]


@command.command("list")
async def list_uploads(user: flags.User = None, limit: flags.Limit = None, as_json: flags.Json = False) -> None:
    """List uploads, newest first. `turns show` lists the files that a turn has sent."""
    async with open_records(user=user) as records:
        found = await records.files.uploads(None, None, flags.how_many(limit, as_json=as_json), is_ascending=False)
    if as_json:
        output.say_json([one.file for one in found])
    else:
        flags.say_list(found, ("ID", "USER", "UPLOADED", "SIZE", "NAME"), _row, as_json=False)


def _row(one: StoredFile) -> tuple[str, ...]:
    return (
        one.file.id,
        one.user,
        wording.local_time(instant(one.created_at)),
        shown_size(one.file.bytes),
        one.file.filename,
    )


@command.command()
async def save(file: _Id, folder: Annotated[Path, typer.Argument(help="Where to save it.")] = Path()) -> None:
    """Save a file under its name, and print its path. Nothing is overwritten."""
    async with open_records() as records:
        output.say(str(await records.files.on_disk(clean(file), await in_thread(folder.resolve))))


@command.command()
async def delete(file: _Id) -> None:
    """Delete a file. A turn that it was attached to keeps its own copy."""
    async with open_records() as records:
        await records.files.delete(clean(file))
    output.note("Deleted.")
