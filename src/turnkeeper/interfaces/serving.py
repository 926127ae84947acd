"""The gateway with every feature that the home turns on."""

import functools
import secrets

from turnkeeper.cluster import for_gateway as cluster
from turnkeeper.config.editing import default_variable
from turnkeeper.config.home import Home
from turnkeeper.config.zones import usual_zone
from turnkeeper.core.entries import TurnOptions
from turnkeeper.delivery import webhooks
from turnkeeper.features.board import for_gateway as board
from turnkeeper.features.channels import for_gateway as chats
from turnkeeper.features.cron import for_gateway as cron
from turnkeeper.gateway import retention
from turnkeeper.gateway.address import KEY_VARIABLE, known_key
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.console.routes import ConsoleRoutes
from turnkeeper.interfaces.openai import for_gateway as openai
from turnkeeper.interfaces.rest.approvals import ApprovalRoutes
from turnkeeper.interfaces.rest.deliveries import DeliveryRoutes
from turnkeeper.interfaces.rest.monitoring import MonitoringRoutes
from turnkeeper.interfaces.rest.overview import OverviewRoutes
from turnkeeper.interfaces.rest.sessions import SessionRoutes
from turnkeeper.interfaces.rest.turns import TurnRoutes
from turnkeeper.runtime.engine import Engine


def new_gateway(engine: Engine) -> Gateway:
    """`engine` is a hosting one that has not been entered."""
    settings = engine.home.settings
    check_settings(engine.home)
    for agent in (None, *settings.agents):  # a mistake in them shows now, and not at the first message
        engine.builder.choose(TurnOptions(agent=agent))
    (engine.home.path / "workspace").mkdir(exist_ok=True)
    gateway = Gateway(engine, _api_key(engine.home))
    engine.vault.scanner.add(gateway.api.key)
    for routes in (TurnRoutes, SessionRoutes, ApprovalRoutes, DeliveryRoutes, OverviewRoutes, MonitoringRoutes):
        gateway.api.add(routes(gateway))
    gateway.api.add(console := ConsoleRoutes(gateway))
    gateway.console_link = console.link
    transport = gateway.delivery_worker.transports["webhook"] = webhooks.Webhooks(
        settings.webhooks, engine.home.environment
    )
    gateway.on_close.append(transport.close)
    if settings.store.keep_days is not None:
        gateway.leader_tasks["retention"] = functools.partial(retention.enforce, engine, settings.store.keep_days)
    for feature in (openai, chats, cron, board, cluster):
        feature.install(gateway)
    return gateway


def check_settings(home: Home) -> None:
    """Those that only a gateway reads. Raises ConfigError, and changes nothing."""
    webhooks.check(home.settings.webhooks)
    usual_zone(home)
    chats.check(home.settings)


def _api_key(home: Home) -> str:
    return known_key(home) or default_variable(home.path, KEY_VARIABLE, f"tk_{secrets.token_hex(24)}")
