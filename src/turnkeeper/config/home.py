"""The home folder, with the settings, variables and secrets loaded from its files and from the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct

from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, error_in, read_settings, read_variables
from turnkeeper.config.secrets import configured_secrets, without_secrets
from turnkeeper.config.settings import Settings
from turnkeeper.config.users import Users
from turnkeeper.system.files import expanded

BLOBS_FOLDER = "blobs"


def home_path(path: str | os.PathLike[str] | None = None) -> Path:
    """Find the home, and make it if it is absent. No file in it is read."""
    folder = Path(path or os.environ.get("TURNKEEPER_HOME") or "~/.turnkeeper")
    advice = "Set TURNKEEPER_HOME to a folder that you may write to."
    try:
        folder = expanded(folder).absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise error_in(folder, f"the home is not a folder. {advice}") from None
    except OSError as error:
        raise error_in(folder, f"the home cannot be made ({error.strerror}). {advice}") from None
    except RuntimeError:
        raise error_in(folder, f"the ~ stands for no known folder. {advice}") from None
    return folder


_exported: dict[str, str] = {}


def process_environment() -> dict[str, str]:
    """Return the environment that the process was given, without the variables that `export_variables` added."""
    return {name: value for name, value in os.environ.items() if _exported.get(name) != value}


class Home(Struct, frozen=True):
    path: Path
    settings: Settings
    environment: Mapping[str, str]  # `.env`, overridden by the process's environment
    tool_environment: Mapping[str, str]  # the process's environment without secrets, plus those in `grant_env`
    secrets: frozenset[str]
    users: Users = Users({}, ())

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None, schema: type[Settings]) -> Self:
        folder = home_path(path)
        process = process_environment()
        variables = read_variables(folder / ENV_FILE)
        environment = variables | process
        settings = read_settings(folder / CONFIG_FILE, environment, schema)
        secrets = configured_secrets(settings, variables, environment)
        granted = {name: environment[name] for name in settings.tools.grant_env if name in environment}
        users = Users(settings.users, settings.agents)
        return cls(folder, settings, environment, without_secrets(process, secrets) | granted, secrets, users)

    def export_variables(self) -> None:
        """Put `.env` into `os.environ`, where hooks, plugins and providers' libraries look. Tools do not get it."""
        own = process_environment()
        added = {name: value for name, value in self.environment.items() if name not in own}
        _exported.update(added)
        os.environ.update(added)

    def __repr__(self) -> str:
        """The other fields hold secrets, which must stay out of logs and tracebacks."""
        return f"Home({str(self.path)!r})"
