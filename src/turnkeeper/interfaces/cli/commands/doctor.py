"""`turnkeeper doctor`. It contacts no provider."""

import functools
from typing import Annotated

import typer
from msgspec import Struct

from turnkeeper.app.wiring import default_home, feature_rows, load_home
from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_engine, open_records
from turnkeeper.config.providers import NoModelError
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, TurnkeeperError
from turnkeeper.core.text import count
from turnkeeper.interfaces.server import check_settings
from turnkeeper.sandbox.advice import described
from turnkeeper.sandbox.sandbox import Kind
from turnkeeper.service.records import Records
from turnkeeper.store.blobs import inspection
from turnkeeper.store.opening import vault_of
from turnkeeper.store.protocol import Node


class Findings(Struct):
    ok: bool = True
    problems: list[str] = []
    warnings: list[str] = []  # worth knowing, but nothing is broken
    nodes: list[Node] = []  # the gateways of a cluster
    sandbox: Kind | None = None  # the kind that commands run in
    about_the_sandbox: str | None = None  # why that kind was chosen, and how to get a better one


async def _check_store(found: Findings, *, all_files: bool) -> None:
    try:
        home, has_settings = load_home(), True
    except ConfigError:  # The other checks report this error.
        home, has_settings = default_home(), False
    async with open_records(home) as records:
        found.problems += await records.problems(feature_rows())
        found.warnings += await records.warnings()
        if home.settings.store.url:
            await _check_nodes(found, records, vault_of(home).fingerprint())
        if dead := (await records.unsent())["dead"]:
            deliveries = count(dead, "delivery is", "deliveries are")
            found.warnings.append(f"{deliveries} dead. See `turnkeeper deliveries list`.")
        for turn in await records.abandoned():
            found.warnings.append(f"Turn {turn} is open, and its process is gone. Resume it, or stop it.")
        if has_settings:  # The defaults would not say where the files are.
            files = await inspection.inspect(home, records.blobs, reads_all=all_files)
            found.problems += files.problems
            found.warnings += files.warnings


async def _check_nodes(found: Findings, records: Records, fingerprint: str) -> None:
    found.nodes += await records.nodes()
    for node in found.nodes:
        if node.key_fingerprint != fingerprint:
            advice = "Copy one secret.key to every node: what one seals, the others cannot open."
            found.problems.append(f"The node {node.id} has another secret.key than this home. {advice}")


async def _check_agent(found: Findings) -> None:
    async with open_engine() as engine:
        found.sandbox, found.about_the_sandbox = engine.builder.sandbox.kind, described(engine.builder.sandbox)
        options = engine.builder.choose(TurnOptions())
        for agent in (None, *engine.home.settings.agents):
            await engine.builder.resolve(engine.builder.choose(TurnOptions(agent=agent)), "cli")
        engine.builder.check_users_budgets()
        found.warnings += engine.builder.warnings(options)


async def _check_gateway(found: Findings) -> None:
    found.warnings += check_settings(load_home())


async def command(
    all_files: Annotated[
        bool, typer.Option("--all-files", help="Check the hash of every stored file, and not only of 500 MB of them.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    found = Findings()
    for check in (functools.partial(_check_store, all_files=all_files), _check_agent, _check_gateway):
        try:
            await check(found)
        except NoModelError as error:  # This is only a warning: the library and --model can supply a model.
            found.warnings.append(str(error))
        except TurnkeeperError as error:
            found.problems += {str(error)} - set(found.problems)
    found.ok = not found.problems
    lines = [f"Node {one.id}: {one.running} running{', leads' if one.leads else ''}" for one in found.nodes]
    lines += [f"Sandbox: {found.about_the_sandbox}"] if found.sandbox else []
    lines += [f"Problem: {one}" for one in found.problems] + [f"Warning: {one}" for one in found.warnings]
    lines += ["No problems in the settings or the store."] if found.ok else []
    output.say_either(found, "\n".join(lines), as_json)
    raise typer.Exit(0 if found.ok else 1)
