"""The list of features, and a home, an engine and a gateway that have them all."""

import functools
import importlib
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Feature
from turnkeeper.config.home import Home, home_path
from turnkeeper.config.settings import Settings, with_sections
from turnkeeper.delivery import remote_stops
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.runtime.engine import Engine
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.system.clock import Clock

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway

# The folders of `features/`, in the order in which the model sees their tools.
FEATURES = (
    "files",
    "channels",
    "memory",
    "skills",
    "web",
    "browser",
    "mcp",
    "cron",
    "board",
    "users",
    "usage",
    "tracing",
    "hermes",
    "backup",
    "plugins",  # This stays last, because a plugin may replace any other tool.
)


def features(names: Sequence[str] = ()) -> list[Feature]:
    """The features with these names, or all of them."""
    return [importlib.import_module(f"turnkeeper.features.{name}.feature").FEATURE for name in names or FEATURES]


def schema() -> type[Settings]:
    return with_sections(*(section for feature in features() for section in feature.settings))


def feature_rows() -> list[FeatureRows]:
    return [rows for feature in features() if (rows := feature.rows())]


def load_home(path: str | PathLike[str] | None = None) -> Home:
    return Home.load(path, schema())


def default_home() -> Home:
    """The home with every setting at its default, for commands that must work even if its files are wrong."""
    return Home(home_path(), schema()(), {}, {}, frozenset())


def new_engine(
    home: Home,
    *,
    model: ScriptedModel | None = None,
    clock: Clock | None = None,
    is_gateway: bool = False,
    names: Sequence[str] = (),
) -> Engine:
    """Every interface gets its engine here, so they all behave alike."""
    engine = Engine(home, model=model, clock=clock, is_gateway=is_gateway, feature_rows=feature_rows)
    remote_stops.install(engine)
    for feature in features(names):
        engine.builder.tools |= {tool.name: tool for tool in feature.tools(engine)}
        feature.install(engine)
    return engine


def add_to_gateway(gateway: "Gateway", names: Sequence[str] = ()) -> None:
    for feature in features(names):
        gateway.on_open.append(functools.partial(feature.before_serving, gateway))
        gateway.api.add(*feature.routes(gateway))
        gateway.leader_tasks |= feature.leader_tasks(gateway)
