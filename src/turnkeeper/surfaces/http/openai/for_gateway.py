"""What this adds to a gateway."""

from turnkeeper.runtime.remote_stops import StopCarrier
from turnkeeper.store import handovers
from turnkeeper.surfaces.gateway import Gateway
from turnkeeper.surfaces.http.openai.chat import ChatRoutes
from turnkeeper.surfaces.http.openai.relay import Relay
from turnkeeper.surfaces.http.openai.responses import ResponseRoutes


def install(gateway: Gateway) -> None:
    relay = Relay(gateway)
    gateway.api.add(ChatRoutes(relay, gateway.engine.home.settings.agents))
    gateway.api.add(ResponseRoutes(relay, gateway.engine))
    carrier = gateway.courier.carriers[handovers.KIND] = StopCarrier(gateway.engine)
    gateway.on_close.append(carrier.close)
