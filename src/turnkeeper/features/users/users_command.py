"""The `turnkeeper users` commands. Each command's docstring is its help text."""

import asyncio
import sys
from typing import Annotated

import typer

from turnkeeper.app.wiring import feature_rows, load_home
from turnkeeper.commandline import flags, output, wording
from turnkeeper.commandline.opening import open_people
from turnkeeper.core.text import count
from turnkeeper.features.channels.accounts import allowed_accounts
from turnkeeper.features.users.removal import remove_from_settings
from turnkeeper.store.deletion import LINGERS
from turnkeeper.store.restores import SUSPENDED

command = typer.Typer()


@command.command("list")
async def list_users(as_json: flags.Json = False) -> None:
    """List the users, and the pairing codes that wait for approval."""
    async with open_people(home := load_home()) as people:
        users, waiting = await people.users(allowed_accounts(home)), await people.pairings()
        if await people.are_suspended():
            output.note(SUSPENDED)
    rows = [(user.name, user.role, user.agent or "-", ", ".join(user.accounts) or "-", user.folder) for user in users]
    output.say_either(users, output.table([("USER", "ROLE", "PROFILE", "ACCOUNTS", "FOLDER"), *rows]), as_json)
    for one in waiting:
        until = wording.local_time(one.expires_at)
        output.note(f"{one.account} asks to be served. Until {until}: turnkeeper users approve {one.code}")


@command.command()
async def approve(
    code: Annotated[str, typer.Argument(help="The pairing code that the bot gave.")],
    user: Annotated[str | None, typer.Option("--user", metavar="NAME", help="Default: a new member.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Serve the chat account that was given a pairing code. No restart is needed."""
    async with open_people(load_home()) as people:
        approved = await people.approve(code, user)
    who = "a member of its own" if approved.accounts == [approved.name] else approved.name
    output.say_either(approved, f"{approved.accounts[0]} is now served, as {who}.", as_json)


@command.command()
async def unpair(account: Annotated[str, typer.Argument(help="The account, as in telegram:42.")]) -> None:
    """Stop serving a chat account that was paired. No restart is needed."""
    async with open_people(home := load_home()) as people:
        await people.unpair(account, allowed_accounts(home))
    output.say(f"{account} is no longer served.")


@command.command()
async def resume() -> None:
    """After a restore, serve everybody again. First revoke the keys and delete the users that should be gone."""
    async with open_people(load_home()) as people:
        output.say("Everybody is served again." if await people.resume() else "Nobody was suspended.")


@command.command()
def delete(
    user: Annotated[str, typer.Argument(help="The user's name.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: flags.Json = False,
) -> None:
    """Erase a user's keys, sessions, memory, skills, workspace, jobs and tasks. On a terminal it asks first."""
    if not yes and sys.stdin.isatty():
        output.confirm(f"Erase {user}, with all their conversations and files, for good?")
    asyncio.run(_delete(user, as_json))


async def _delete(user: str, as_json: bool) -> None:
    async with open_people(home := load_home()) as people:
        erased = await people.delete(user, feature_rows(), allowed_accounts(home))
    if not erased.is_scrubbed:
        output.note(LINGERS)
    if remove_from_settings(home.path, erased.user):
        output.note("The user is also gone from config.toml.")
    output.say_either(erased, f"Erased {erased.user}, who had {count(erased.turns, 'turn')}.", as_json)
