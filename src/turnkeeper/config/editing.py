"""Edits `config.toml` and `.env` in place, keeping the owner's comments, layout and other settings."""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, VARIABLE, error_in, read_bindings, read_text, read_variables
from turnkeeper.system.files import changing, replace_file

# Comments, a header, the lines up to the last that is neither blank nor a comment, and the blank lines after that.
_TABLE = r"(?m)(?:^[ \t]*#.*\n)*^(?P<header>[ \t]*\[.*)(?:(?:\n[ \t]*(?:#.*)?)*\n[ \t]*[^\s#\[].*)*\n?(?:[ \t]*\n)*"
_MODEL_KEYS = ("name", "context_window", "max_output_tokens", "input_price", "output_price")
_ENDPOINT_KEYS = ("base_url", "api_key", "api_key_command", "headers", "extra_body", "server_args", *_MODEL_KEYS)


def write_model(folder: Path, *, provider: str, name: str = "", base_url: str = "", api_key: str = "") -> None:
    """Point `[model]` at a model. `api_key` is written as given, so pass "${NAME}" to keep the key in `.env`.

    Keys that were meant for another endpoint or model are dropped. The rest, such as `max_retries`, stay.
    """
    chosen = {"provider": provider, "name": name, "base_url": base_url, "api_key": api_key}
    with editing_settings(folder) as document:
        if not isinstance(document.get("model"), MutableMapping):
            document.pop("model", None)
            document["model"] = tomlkit.table()
        table: Any = document["model"]
        for key in _outdated(table, chosen):
            if isinstance(table.get(key), Table):
                table[key].clear()  # removing the table would also remove the comments above the next one
            elif not chosen.get(key):
                table.pop(key, None)
        table.update({key: value for key, value in chosen.items() if value})


@contextmanager
def editing_settings(folder: Path, *, without: Mapping[str, Any] | None = None) -> Iterator[Any]:
    """Yield `config.toml` as a document to change, then save it with its comments and layout.

    `without` is a table to take out first, as its header alone would parse.
    """
    file = folder / CONFIG_FILE
    with _editing(file):
        try:
            document = tomlkit.parse(_without(read_text(file), without) if without else read_text(file))
        except TOMLKitError as error:
            raise error_in(file, f"not valid TOML: {error}. Mend the file, or move it away.") from None
        yield document
        replace_file(file, tomlkit.dumps(document), file.stat().st_mode if file.exists() else 0o600)


def _without(text: str, table: Mapping[str, Any]) -> str:
    """Cut a table with the comment above it. The TOML library would take the next table's comment instead."""
    for found in re.finditer(_TABLE, text):
        with suppress(TOMLKitError):  # It only looks like a header, inside a long string or list.
            if tomlkit.parse(found["header"]).unwrap() == table:
                return text[: found.start()] + text[found.end() :]
    return text


def set_variable(folder: Path, name: str, value: str) -> None:
    """Set one variable in `.env`, and leave the file readable by its owner only."""
    with _editing(folder / ENV_FILE):
        _assign(folder / ENV_FILE, name, value)


def default_variable(folder: Path, name: str, value: str) -> str:
    """Set a variable unless `.env` has it, and return its value. Nodes that share a home may race to set it."""
    with _editing(folder / ENV_FILE):
        if present := read_variables(folder / ENV_FILE).get(name, "").strip():
            return present
        _assign(folder / ENV_FILE, name, value)
    return value


def _assign(file: Path, name: str, value: str) -> None:
    if not re.fullmatch(VARIABLE, name):
        raise error_in(file, "a variable's name takes letters, digits and underscores only.")
    if not value.isprintable():
        raise error_in(file, f"the value for {name} holds a line break or control character. Copy it again.")
    assignment = "{}='{}'\n".format(name, re.sub(r"(['\\])", r"\\\1", value))
    lines = [(binding.key, binding.original.string) for binding in read_bindings(file)]
    text = "".join(_reassigned(line, assignment) if key == name else line for key, line in lines)
    if all(key != name for key, _ in lines):
        text = text.removesuffix("\n") + "\n" + assignment if text else assignment
    replace_file(file, text, 0o600)


def _outdated(table: Mapping[str, Any], chosen: Mapping[str, str]) -> tuple[str, ...]:
    if (table.get("provider", "openai"), table.get("base_url", "")) != (chosen["provider"], chosen["base_url"]):
        return _ENDPOINT_KEYS
    return _MODEL_KEYS if table.get("name", "") != chosen["name"] else ()


def _reassigned(line: str, assignment: str) -> str:
    """Replace an assignment, keeping the blank lines above it, and its `export` for shells that source the file."""
    return re.sub(r"(?s)(\s*(?:export\s+)?).*", r"\1", line, count=1) + assignment


@contextmanager
def _editing(file: Path) -> Iterator[None]:
    """Lock the file's folder, so that concurrent edits do not overwrite each other."""
    try:
        with changing(file.parent):
            yield
    except OSError as error:
        raise error_in(file, f"cannot be written ({error.strerror}). Check its folder's rights and space.") from None
