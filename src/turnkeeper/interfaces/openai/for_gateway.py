"""What this adds to a gateway."""

from turnkeeper.delivery.remote_stops import StopTransport
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.interfaces.openai.chat import ChatRoutes
from turnkeeper.interfaces.openai.responder import Responder
from turnkeeper.interfaces.openai.responses import ResponseRoutes
from turnkeeper.store import remote_turns


def install(gateway: Gateway) -> None:
    responder = Responder(gateway)
    gateway.api.add(ChatRoutes(responder, gateway.engine.home.settings.agents))
    gateway.api.add(ResponseRoutes(responder, gateway.engine))
    transport = gateway.delivery_worker.transports[remote_turns.KIND] = StopTransport(gateway.engine)
    gateway.on_close.append(transport.close)
