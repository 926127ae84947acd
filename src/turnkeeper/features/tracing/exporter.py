"""Sending each ended turn's spans to an OTLP receiver. Ids derive from the turn's id, so a repeat is the same trace."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags
from requests.adapters import HTTPAdapter
from yarl import URL

from turnkeeper.config.urls import with_path
from turnkeeper.core.entries import Ended, Entry
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.turns import Turn
from turnkeeper.features.tracing.settings import OtelSettings
from turnkeeper.features.tracing.spans import Endpoints, Span, Spans
from turnkeeper.runtime.observers import ObserverCall, Reader
from turnkeeper.system.http import proxy_for, tls_context
from turnkeeper.system.threads import in_thread

_SCOPE = InstrumentationScope("turnkeeper")
_BAD_ENDPOINT = "config.toml: [otel] endpoint must be a URL, such as http://localhost:4318."
_SECONDS = 3  # for one export, so that a receiver that is down cannot hold up an exit


class Exporter:
    def __init__(self, settings: OtelSettings, environment: Mapping[str, str], endpoints: Endpoints) -> None:
        url = settings.endpoint.strip().rstrip("/")
        if not url.startswith(("http://", "https://")):
            raise ConfigError(_BAD_ENDPOINT)
        if not urlsplit(url).path.endswith("/traces"):
            url = with_path(url, "/v1/traces")
        self._endpoints = endpoints
        self._resource = Resource.create({"service.name": settings.service_name})
        session = session_for(url, environment)
        exporter = OTLPSpanExporter(url, headers=settings.headers or None, timeout=_SECONDS, session=session)
        self._processor = BatchSpanProcessor(exporter, max_queue_size=20_000, schedule_delay_millis=500)

    def reader(self) -> Reader:
        return _TurnReader(self, Spans(self._endpoints))

    async def send(self, turn: str, spans: Sequence[Span]) -> None:
        """Queue the spans for export. The first is the turn's root span."""
        for place, span in enumerate(spans):
            readable = ReadableSpan(
                span.name,
                _context(turn, place),
                _context(turn, 0) if place else None,
                self._resource,
                span.attributes | ({"error.type": span.error} if span.error else {}),
                links=[Link(_context(span.child, 0))] if span.child else [],
                kind=SpanKind.CLIENT if span.is_remote else SpanKind.INTERNAL,
                status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
                start_time=int(span.start * 1e9),
                end_time=int(max(span.end, span.start) * 1e9),
                instrumentation_scope=_SCOPE,
            )
            self._processor.on_end(readable)

    async def close(self) -> None:
        await in_thread(self._processor.shutdown)


class _TurnReader:
    def __init__(self, exporter: Exporter, spans: Spans) -> None:
        self._exporter, self._spans = exporter, spans

    def read(self, seq: int, entry: Entry, turn: Turn) -> Sequence[ObserverCall]:
        self._spans.add(entry)
        return [lambda: self._exporter.send(turn.id, self._spans.of(turn, entry))] if isinstance(entry, Ended) else ()


def _context(turn: str, place: int) -> SpanContext:
    trace, span = (hashlib.sha256(text.encode()).digest() for text in (turn, f"{turn}.{place}"))
    return SpanContext(int.from_bytes(trace[:16]), int.from_bytes(span[:8]), False, TraceFlags(TraceFlags.SAMPLED))


def session_for(url: str, environment: Mapping[str, str]) -> requests.Session:
    """The exporter's library sends with `requests`, so give it the proxy and certificates that all other HTTP uses."""
    try:
        route = _Route(URL(url), environment)
    except OSError as error:
        raise ConfigError(f"{error.strerror}.") from None
    except ValueError:
        raise ConfigError(_BAD_ENDPOINT) from None
    session = requests.Session()
    session.mount("http://", route)
    session.mount("https://", route)
    return session


class _Route(HTTPAdapter):
    def __init__(self, url: URL, environment: Mapping[str, str]) -> None:
        self._proxies = {"all": proxy} if (proxy := proxy_for(url, environment)) else {}
        context = tls_context(environment) if url.scheme == "https" else None
        self._tls = {"ssl_context": context} if context else {}
        super().__init__()

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        return host, {**pool, **self._tls}

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        options["proxies"] = self._proxies
        return super().send(request, *args, **options)
