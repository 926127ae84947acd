"""OpenTelemetry is imported only where `[otel] endpoint` is set."""

from turnkeeper.core.errors import ConfigError
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import Observer


def install(engine: Engine) -> None:
    if not engine.home.settings.otel.endpoint:
        return
    try:
        from turnkeeper.features.tracing.exporter import Exporter
    except ImportError as error:
        raise ConfigError(f"[otel] needs {error.name}. Install Turnkeeper with the extra `otel`.") from None
    exporter = Exporter(engine.home.settings.otel, engine.home.environment, engine.builder.endpoint)
    engine.observers.add(Observer(name="trace exporter", reader=exporter.reader, flush=exporter.close))
