"""Adds the trace exporter. OpenTelemetry is imported only if `[otel] endpoint` is set."""

from turnkeeper.app.feature import Feature
from turnkeeper.core.errors import ConfigError
from turnkeeper.features.tracing.settings import OTEL
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import Observer


class TracingFeature(Feature):
    settings = (OTEL,)

    def install(self, engine: Engine) -> None:
        if not (settings := OTEL.of(engine.home.settings)).endpoint:
            return
        try:
            from turnkeeper.features.tracing.exporter import Exporter
        except ImportError as error:
            raise ConfigError(f"[otel] needs {error.name}. Install Turnkeeper with the extra `otel`.") from None
        exporter = Exporter(settings, engine.home.environment, engine.builder.endpoint)
        engine.observers.add(Observer(name="trace exporter", reader=exporter.reader, flush=exporter.close))


FEATURE = TracingFeature()
