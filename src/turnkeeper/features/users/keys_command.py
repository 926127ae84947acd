"""The `turnkeeper keys` commands. Each command's docstring is its help text."""

from typing import Annotated

import typer

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_people
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.store.api_keys import ApiKey

command = typer.Typer()


@command.command()
async def create(
    user: Annotated[str, typer.Option("--user", metavar="NAME", help="Whose key it is.")], as_json: flags.Json = False
) -> None:
    """Make an API key for a user. It is shown only this once."""
    async with open_people(home := load_home()) as people:
        made = await people.create_key(user, allowed_accounts(home))
    output.say_either(made, made.key, as_json)
    if not as_json:
        output.note(f"That is the key {made.id} of {made.user}. Only its hash is kept, so copy it now.")
    if made.user not in home.users.named and (advice := did_you_mean(made.user, home.users.named)):
        output.note(f"config.toml has no table for {made.user}, who is a new member. {advice}")


@command.command("list")
async def list_keys(limit: flags.Limit = None, as_json: flags.Json = False) -> None:
    """List the users' keys, newest first."""
    async with open_people(load_home()) as people:
        found, _ = await people.keys(flags.how_many(limit, as_json))
    flags.say_list(found, ("KEY", "CREATED", "USER"), _row, as_json)


def _row(key: ApiKey) -> tuple[str, ...]:
    return key.id, wording.local_time(key.created_at), key.user


@command.command()
async def revoke(key: Annotated[str, typer.Argument(help="The key's id.")], as_json: flags.Json = False) -> None:
    """Revoke a key. Once this returns, no gateway takes it."""
    async with open_people(load_home()) as people:
        revoked = await people.revoke_key(key)
    output.say_either(revoked, f"Revoked the key {revoked.id} of {revoked.user}.", as_json)
