"""What `turnkeeper serve` runs: a gateway with every HTTP interface and every feature."""

import asyncio
import functools
import logging
import secrets

from turnkeeper.app.wiring import add_to_gateway, features
from turnkeeper.config.editing import default_variable
from turnkeeper.config.home import Home
from turnkeeper.config.targets import WEBHOOK
from turnkeeper.core.entries import TurnOptions
from turnkeeper.delivery import webhooks
from turnkeeper.delivery.remote_stops import StopTransport
from turnkeeper.gateway import retention
from turnkeeper.gateway.address import KEY_VARIABLE, known_key
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.console.routes import ConsoleRoutes
from turnkeeper.interfaces.openai.chat import ChatRoutes
from turnkeeper.interfaces.openai.responses import ResponseRoutes
from turnkeeper.interfaces.rest.approvals import ApprovalRoutes
from turnkeeper.interfaces.rest.deliveries import DeliveryRoutes
from turnkeeper.interfaces.rest.monitoring import MonitoringRoutes
from turnkeeper.interfaces.rest.overview import OverviewRoutes
from turnkeeper.interfaces.rest.sessions import SessionRoutes
from turnkeeper.interfaces.rest.turns import TurnRoutes
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import remote_turns
from turnkeeper.store.search import backlog

log = logging.getLogger(__name__)
_REST_ROUTES = (TurnRoutes, SessionRoutes, ApprovalRoutes, DeliveryRoutes, OverviewRoutes, MonitoringRoutes)


def new_gateway(engine: Engine) -> Gateway:
    """Build a gateway around an engine that was made with `is_gateway` and has not been entered yet."""
    home, settings = engine.home, engine.home.settings
    for warning in check_settings(home):
        log.warning("%s", warning)
    for agent in (None, *settings.agents):  # A mistake in a profile shows now, and not at the first message.
        engine.builder.choose(TurnOptions(agent=agent))
    engine.builder.check_users_budgets()
    (home.path / "workspace").mkdir(exist_ok=True)
    key = known_key(home) or default_variable(home.path, KEY_VARIABLE, f"tk_{secrets.token_hex(24)}")
    engine.vault.scanner.add(key)
    gateway = Gateway(engine, key)
    gateway.api.add(*(routes(gateway) for routes in (*_REST_ROUTES, ConsoleRoutes, ChatRoutes, ResponseRoutes)))
    posts, stops = webhooks.Webhooks(settings.webhooks, home.environment, gateway.link_to), StopTransport(engine)
    gateway.delivery_worker.transports |= {WEBHOOK: posts, remote_turns.KIND: stops}
    gateway.on_close += [posts.close, stops.close]
    if settings.store.keep_days is not None:
        gateway.leader_tasks["retention"] = functools.partial(retention.enforce, engine, settings.store.keep_days)
    gateway.leader_tasks["indexing"] = functools.partial(_index_older_turns, engine)
    add_to_gateway(gateway)
    if settings.store.url:
        from turnkeeper.cluster.dispatcher import join_cluster

        join_cluster(gateway)
    return gateway


async def _index_older_turns(engine: Engine) -> None:
    await backlog.work_off(engine.store)
    await asyncio.Event().wait()  # A background task that returns is started again.


def check_settings(home: Home) -> list[str]:
    """Raise ConfigError for a mistake in the settings that only a gateway reads, and return the features' warnings."""
    webhooks.check(home.settings.webhooks)
    for feature in features():
        feature.check(home)
    return [warning for feature in features() for warning in feature.warnings(home)]
