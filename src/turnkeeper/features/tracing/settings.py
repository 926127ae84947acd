"""Traces."""

from msgspec import field

from turnkeeper.config.settings.kinds import NamedValues, Section, Table


class OtelSettings(Table, frozen=True):
    endpoint: str = ""
    """The URL of an OTLP/HTTP receiver, such as `http://localhost:4318`. Default: tracing is off."""
    headers: NamedValues = field(default_factory=dict)
    """HTTP headers added to each export."""
    service_name: str = "turnkeeper"
    """The `service.name` of the traces."""


OTEL = Section("otel", OtelSettings, "[Traces](tracing.md).")
