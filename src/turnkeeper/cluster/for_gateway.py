"""Without `store.url`, none of this is imported."""

from turnkeeper.gateway.gateway import Gateway


def install(gateway: Gateway) -> None:
    if gateway.engine.home.settings.store.url:
        from turnkeeper.cluster.driver import Driver
        from turnkeeper.cluster.stream_relay import StreamRelay
        from turnkeeper.store.postgres.store import PostgresStore

        store = gateway.engine.store
        assert isinstance(store, PostgresStore)
        Driver(gateway, store).install()
        gateway.node_tasks["live text"] = StreamRelay(gateway.engine, store).run
