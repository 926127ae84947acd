"""What a feature can add. Each folder of `features/` has a `feature.py` whose `FEATURE` subclasses this protocol."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from turnkeeper.config.home import Home
from turnkeeper.config.settings.kinds import Section
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.tools.protocol import Tool

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway
    from turnkeeper.gateway.supervisor import Work


class Command(NamedTuple):
    """`turnkeeper NAME`. Its module is imported only when the command runs."""

    name: str
    module: str  # has a `command`: a function (it may be async), or a `typer.Typer` for a group of subcommands
    summary: str


class Feature(Protocol):
    """Override only what the feature adds. Every process imports `feature.py`, so import the rest inside methods."""

    settings: Sequence[Section[Any]] = ()
    commands: Sequence[Command] = ()

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return ()

    def install(self, engine: Engine) -> None:
        """Add anything else that every process needs, such as an observer or a section of the prompt."""
        return

    def rows(self) -> FeatureRows | None:
        """How deletion, retention and restores treat the feature's own tables."""
        return None

    def check(self, home: Home) -> None:
        """Raise ConfigError for settings that a gateway could not start with. `doctor` calls this too."""
        return

    def warnings(self, home: Home) -> Iterable[str]:
        """Sentences on settings that work, but are probably not what was meant. `serve` and `doctor` show them."""
        return ()

    async def before_serving(self, gateway: "Gateway") -> None:
        """Run by each gateway once its store is open, before it takes a request or starts a background task."""
        return

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        """Objects with methods that are marked `@route`."""
        return ()

    def leader_tasks(self, gateway: "Gateway") -> Mapping[str, "Work"]:
        """Background tasks, by their names in `/health`. One gateway of a store runs them, and restarts a dead one."""
        return {}
