"""`turnkeeper setup`. Nothing is written until every question is answered."""

import asyncio
import contextlib
import getpass
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.app.wiring import load_home
from turnkeeper.commandline import output
from turnkeeper.config import editing
from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, read_variables
from turnkeeper.config.home import Home, home_path
from turnkeeper.config.presets import ADAPTED, PRESETS, Preset
from turnkeeper.config.providers import endpoints
from turnkeeper.config.settings import ModelSettings, Settings
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.messages import User
from turnkeeper.core.replies import ModelError
from turnkeeper.models.endpoints import open_model
from turnkeeper.models.protocol import Request
from turnkeeper.system.files import expanded

_OTHER = "other"
_NOT_OFFERED = (*ADAPTED, "responses")  # At OpenAI's own host, "openai" speaks Responses too.
_USABLE = {name: preset for name, preset in PRESETS.items() if preset.base_url or name == "local"}
_OFFERS = {name: preset for name, preset in _USABLE.items() if name not in _NOT_OFFERED}
_OFFERS[_OTHER] = Preset(key_variable="TURNKEEPER_MODEL_KEY")
_REMARKS = {"local": "a GGUF file, run by llama-server", _OTHER: "Azure, or any OpenAI-compatible endpoint"}


def command() -> None:
    folder = home_path()
    blank = _unconfigured(folder)
    while True:
        table, variable = _choose(blank)
        try:
            if _is_usable(replace(blank, settings=Settings(model=table))):
                break
        except ConfigError as error:
            output.note(str(error).removeprefix(f"{folder / CONFIG_FILE}: [model] "))
        output.note("\nNothing is saved yet. Try again, or leave with Ctrl-C.")
    _save(folder, table, variable, blank)
    output.note("Try `turnkeeper chat`.")


def _unconfigured(folder: Path) -> Home:
    """The home without its settings, which may be what is broken."""
    with tempfile.TemporaryDirectory() as empty:
        return replace(load_home(empty), path=folder)


def _choose(blank: Home) -> tuple[ModelSettings, str]:
    """Ask for a model. Return its `[model]` table, and the name of the variable that is to hold its key."""
    offer = _choose_provider()
    preset = _OFFERS[offer]
    url = _ask("Base URL", preset.base_url) if offer in (_OTHER, "ollama") else ""
    name = _ask("GGUF file, or OWNER/MODEL to download" if offer == "local" else "Model", preset.name)
    with contextlib.suppress(OSError, RuntimeError):  # The name is not a path, which a later check reports.
        if offer == "local" and (file := expanded(name)).is_file():
            name = str(file.absolute())
    key = _ask_key(preset, blank) if preset.key_variable else ""
    return ModelSettings("openai" if offer == _OTHER else offer, name, url, key), preset.key_variable


def _ask_key(preset: Preset, blank: Home) -> str:
    """A key that is already there is offered only if it was meant for this address."""
    if not preset.base_url:
        return _read("API key (Enter for none): ", hidden=True)
    variables = {**read_variables(blank.path / ENV_FILE), **blank.environment}
    known = "" if variables.get(preset.url_variable) else variables.get(preset.key_variable)
    cue = f"API key (Enter keeps {preset.key_variable}): " if known else "API key: "
    while not (key := _read(cue, hidden=True) or known):
        output.note("This provider needs a key.")
    return key


def _choose_provider() -> str:
    numbered = {str(number): name for number, name in enumerate(_OFFERS, 1)}
    output.note(output.table([(f"{n:>3}", name, _REMARKS.get(name, "")) for n, name in numbered.items()]))
    while (offer := numbered.get(typed := _ask("Provider").lower(), typed)) not in _OFFERS:
        output.note("Type a number or a name from the list.")
    return offer


def _is_usable(home: Home) -> bool:
    (table,) = endpoints(home)
    model = open_model(table, home.environment)
    if not _confirm("Send it a short test message?", default=True):
        return True

    async def greet() -> object:
        try:
            return await model.reply(Request("Be brief.", [User("Say OK.")]), lambda _: None)
        finally:
            await model.close()

    if isinstance(outcome := asyncio.run(greet()), ModelError):
        output.note(f"The test failed ({outcome.kind}): {outcome.message}")
        return _confirm("Save it anyway?", default=False)
    output.note("It answered.")
    return True


def _save(folder: Path, table: ModelSettings, variable: str, blank: Home) -> None:
    key = str(table.api_key)
    if key and key != blank.environment.get(variable):  # A key from the environment is not written to disk.
        editing.set_variable(folder, variable, key)
        output.note(f"Saved the key in {folder / ENV_FILE}.")
        if variable in blank.environment:
            output.note(f"The environment's {variable} wins over it. Unset that to use the new key.")
    reference = f"${{{variable}}}" if key else ""
    name, url = (text.replace("${", "$${") for text in (table.name, table.base_url))
    editing.write_model(folder, provider=table.provider, name=name, base_url=url, api_key=reference)
    output.note(f"Saved the model in {folder / CONFIG_FILE}.")
    if url:
        output.note("Set context_window there to the number of tokens that this server can hold.")
    load_home(folder)  # This raises if anything else in the file is wrong.


def _ask(question: str, default: str = "") -> str:
    while not (answer := _read(f"{question} [{default}]: " if default else f"{question}: ") or default):
        pass
    return answer


def _confirm(question: str, *, default: bool) -> bool:
    answer = _read(f"{question} [{'Y/n' if default else 'y/N'}] ").lower()
    return answer in ("y", "yes") if answer else default


def _read(cue: str, *, hidden: bool = False) -> str:
    try:
        if hidden and sys.stdin.isatty():
            return getpass.getpass(cue).strip()
        output.note(cue, end="")
        if line := sys.stdin.buffer.readline():
            return line.decode("utf-8-sig", "replace").strip()
    except EOFError:
        pass
    raise InvalidInputError("\nThe input ended before the last question, so nothing was saved. Run it in a terminal.")
