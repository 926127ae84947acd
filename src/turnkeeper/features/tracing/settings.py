"""Traces."""

from msgspec import field

from turnkeeper.config.settings.kinds import NamedValues, Section, Table


class OtelSettings(Table, frozen=True):
    endpoint: str = ""
    """Where an OTLP receiver takes traces over HTTP, such as `http://localhost:4318`. Default: none are made."""
    headers: NamedValues = field(default_factory=dict)
    """HTTP headers added to each export."""
    service_name: str = "turnkeeper"
    """The `service.name` of the traces."""


OTEL = Section("otel", OtelSettings, "[Traces](tracing.md).")
