"""What this adds to a gateway."""

from turnkeeper.delivery.remote_stops import StopCarrier
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.openai.chat import ChatRoutes
from turnkeeper.interfaces.openai.responder import Relay
from turnkeeper.interfaces.openai.responses import ResponseRoutes
from turnkeeper.store import remote_turns


def install(gateway: Gateway) -> None:
    relay = Relay(gateway)
    gateway.api.add(ChatRoutes(relay, gateway.engine.home.settings.agents))
    gateway.api.add(ResponseRoutes(relay, gateway.engine))
    carrier = gateway.courier.carriers[remote_turns.KIND] = StopCarrier(gateway.engine)
    gateway.on_close.append(carrier.close)
