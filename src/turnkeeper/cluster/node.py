"""Making a gateway one node of a cluster. Without `store.url`, this package is not imported."""

from turnkeeper.cluster.driver import Driver
from turnkeeper.cluster.stream_relay import StreamRelay
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.store.postgres.store import PostgresStore


def join_cluster(gateway: Gateway) -> None:
    store = gateway.engine.store
    assert isinstance(store, PostgresStore)
    Driver(gateway, store).install()
    gateway.node_tasks["live text"] = StreamRelay(gateway.engine, store).run
