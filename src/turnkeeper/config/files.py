"""Reading `config.toml` and `.env`."""

import io
import json
import math
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from turnkeeper.config.settings import Settings
from turnkeeper.config.validation import KeyPath, explain, spell
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.text import one_line

if TYPE_CHECKING:
    from dotenv.parser import Binding

CONFIG_FILE = "config.toml"
ENV_FILE = ".env"
VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"


def error_in(file: Path, problem: str) -> ConfigError:
    return ConfigError(one_line(f"{file}: {problem}", 2000))


def read_text(file: Path) -> str:
    """The text of a Unicode file, with plain line ends, or "" if there is no such file. Raises ConfigError."""
    try:
        return text_of(file.read_bytes(), file)
    except FileNotFoundError:
        if file.is_symlink():
            raise error_in(file, "it links to a file that does not exist. Mend or remove the link.") from None
        return ""
    except OSError as error:
        raise error_in(file, f"cannot be read ({error.strerror}). Make it a file that you may read.") from None


def text_of(data: bytes, file: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise error_in(file, f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def read_bindings(file: Path) -> "list[Binding]":
    """Return every line of a `.env`, including comments and invalid lines."""
    text = read_text(file)
    if not text:
        return []
    from dotenv.parser import parse_stream

    return list(parse_stream(io.StringIO(text)))


def read_variables(file: Path) -> dict[str, str]:
    variables = {}
    for key, value, original, error in read_bindings(file):
        if key is None and not error:
            continue
        if key is None or value is None or "\0" in value or not re.fullmatch(r"[\w.-]+", key):
            text = original.string  # this includes the blank lines above the faulty one
            line = original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
            raise error_in(file, f'line {line} is not NAME=value or NAME="value". Mend it, or put # before it.')
        variables[key] = value
    return variables


def read_settings(file: Path, environment: Mapping[str, str], schema: type[Settings]) -> Settings:
    text = read_text(file)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise error_in(file, f"not valid TOML: {error}. {_syntax_advice(text, error)}") from None
    document = expand(document, (), file, environment)
    try:
        settings = msgspec.convert(document, schema)
        if not settings.agents:
            return settings
        profiles = {name: document.get("agent", {}) | table for name, table in document["agents"].items()}
        return msgspec.convert(document | {"agents": profiles}, schema)
    except msgspec.ValidationError as error:
        raise error_in(file, explain(document, schema) or str(error)) from None


def _syntax_advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Say how to fix a syntax error. Pasted curly quotes and no-break spaces look right in an editor, so name them."""
    if at := re.search(r"line (\d+), column (\d+)\)$", str(error)):
        character = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not character.isascii():
            import unicodedata

            return f"The character there is {unicodedata.name(character, 'not ASCII')}. Type a plain one instead."
    return 'Write each key once, as key = "text", key = 1.5 or key = true, under its [table].'


def expand(value: Any, place: KeyPath, file: Path, environment: Mapping[str, str]) -> Any:
    """Substitute each `${NAME}`, and reject `inf` and `nan`, which TOML allows but no setting can use."""

    def look_up(reference: re.Match[str]) -> str:
        name = reference["name"]
        if reference[0] == "$${":
            return "${"
        if name is None:
            raise error_in(file, f"{spell(place)} has a ${{ that is not ${{NAME}}. Write $${{ for the text itself.")
        if name not in environment:
            advice = f"Set it in the environment or in {ENV_FILE}, or write $${{{name}}} for the text itself."
            raise error_in(file, f"{spell(place)} reads {name}, which is not set. {advice}")
        return environment[name]

    match value:
        case dict():
            return {key: expand(item, (*place, key), file, environment) for key, item in value.items()}
        case list():
            return [expand(item, (*place, index), file, environment) for index, item in enumerate(value)]
        case str() if "${" in value:
            return re.sub(rf"\$\$\{{|\$\{{(?:(?P<name>{VARIABLE})\}})?", look_up, value)
        case float() if not math.isfinite(value):
            raise error_in(file, f"{spell(place)} is {value}, which no setting takes. Write a finite number.")
        case _:
            return value
