"""Which configured values are secrets, and the environment without them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args
from urllib.parse import unquote

from msgspec import Struct, structs

from turnkeeper.config.presets import PRESETS
from turnkeeper.config.settings import Secrecy, Settings
from turnkeeper.core.text import SHORTEST_SECRET

_SECRET_WORD = re.compile(
    r"(API|ACCESS|PRIVATE)?KEYS?|.*(TOKEN|SECRETS?|PASSWORD|PASSWD)|PASS(PHRASE)?|PW|CREDENTIALS?|AUTH(ORIZATION)?|COOKIE|PAT"
)
# Tools always get these, even if one contains a password such as "postgres". Without PATH, not even the sandbox starts.
_ESSENTIAL = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR")
URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def configured_secrets(
    settings: Settings, variables: Mapping[str, str], environment: Mapping[str, str]
) -> frozenset[str]:
    """Collect the secrets. `variables` is `.env` alone, and `environment` is `.env` overridden by the process's."""
    found = list(_in_settings(settings, None))
    found += [environment.get(preset.key_variable, "") for preset in PRESETS.values()]
    for name, written in variables.items():
        for value in {written, environment[name]}:
            found += _url_passwords(value)
            if _looks_secret(name, value):
                found.append(value)
    return frozenset(secret for value in found if len(secret := value.strip()) >= SHORTEST_SECRET)


def without_secrets(environment: Mapping[str, str], secrets: frozenset[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name in _ESSENTIAL or not (is_secret_name(name) or any(secret in value for secret in secrets))
    }


def holds_a_secret(name: str, value: str) -> bool:
    return bool(_url_passwords(value)) or _looks_secret(name, value)


def is_secret_name(name: str) -> bool:
    if name.startswith("GIT_CONFIG_KEY_"):  # it names a setting, and git refuses to start if one is missing
        return False
    return name.endswith("_PWD") or any(map(_SECRET_WORD.fullmatch, re.split(r"[-_.]", name.upper())))


def _looks_secret(name: str, value: str) -> bool:
    if name.upper().endswith(("_FILE", "_PATH", "_DIR")):
        return False
    if is_secret_name(name) and not name.upper().endswith(("_URL", "_URI")):
        return value.lower() not in {"disabled", "required", "optional"}
    runs = re.findall(r"[A-Za-z0-9]{16,}", value)
    return not value.startswith(("/", "~", ".")) and any(not run.isalpha() and not run.isdigit() for run in runs)


def _url_passwords(text: str) -> list[str]:
    return [form for password in URL_PASSWORD.findall(text) for form in (password, unquote(password))]


def _in_settings(value: Any, secrecy: Secrecy | None) -> Iterator[str]:
    match value:
        case Struct():
            for field in structs.fields(value):
                yield from _in_settings(getattr(value, field.name), _secrecy_of(field.type))
        case dict():
            for name, item in value.items():
                named = secrecy is Secrecy.BY_NAME and is_secret_name(name)
                yield from _in_settings(item, Secrecy.ALL if named else secrecy)
        case tuple() | list():
            for item in value:
                yield from _in_settings(item, secrecy)
        case str():
            yield from _url_passwords(value)
            if secrecy is Secrecy.ALL:
                yield re.sub(r"(?i)^\s*(bearer|basic|token|bot) +", "", value)
        case _:
            return


def _secrecy_of(annotation: Any) -> Secrecy | None:
    if isinstance(annotation, Secrecy):
        return annotation
    return next(filter(None, map(_secrecy_of, get_args(annotation))), None)
