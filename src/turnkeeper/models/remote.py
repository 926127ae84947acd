"""A model behind a URL."""

import re
from collections.abc import Callable, Coroutine, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.messages import Assistant
from turnkeeper.core.replies import Fault, FaultKind, Reply
from turnkeeper.core.text import one_line
from turnkeeper.models.faults import FaultError
from turnkeeper.models.formats import wire_for
from turnkeeper.models.keys import KeyPool
from turnkeeper.models.prices import Prices
from turnkeeper.models.protocol import Request
from turnkeeper.models.quirks import suspected_quirk
from turnkeeper.models.wire import Reader, Wire

if TYPE_CHECKING:
    from turnkeeper.models.transport import Transport

_USUAL_HEADERS = {"User-Agent": "turnkeeper", "Accept-Encoding": "identity"}  # a compressor would hold deltas back
_MOST_CHARACTERS_A_TOKEN = 8  # prose has about 4, and code fewer
_SHORT_PROMPT = 16_000  # characters; this fits the smallest default window


class RemoteModel:
    def __init__(
        self, settings: ModelSettings, environment: Mapping[str, str], keys: KeyPool, origin: str | None = None
    ) -> None:
        """`origin` names the maker of its reasoning, where the URL does not last."""
        origin = origin or f"{settings.name} at {settings.base_url}"
        self._wire = wire_for(settings, origin)
        self._settings = settings
        self._environment = environment
        self._keys = keys
        self._prices = Prices(settings)
        self._own_headers = {name.title(): value for name, value in settings.headers.items()}
        self._transport: Transport | None = None

    @property
    def keys(self) -> int:
        return len(self._keys)

    def reply(self, request: Request, on_text: Callable[[str], None]) -> Coroutine[Any, Any, Reply | Fault]:
        return self.exchange(request, on_text, self._wire.reader(), {})

    async def headers(self) -> dict[str, str]:
        return self._wire.headers(await self._keys.current()) | self._own_headers

    async def exchange(
        self, request: Request, on_text: Callable[[str], None], reader: Reader, more_headers: dict[str, str]
    ) -> Reply | Fault:
        from turnkeeper.models.transport import Body, Transport

        wire, key = self._wire, ""
        self._prices.prepare()
        try:
            key = await self._keys.current()
            headers = _USUAL_HEADERS | wire.headers(key) | self._own_headers | more_headers
            body = Body(wire.body(request))
            self._transport = self._transport or Transport(wire.url, self._settings, self._environment)
            reply = await self._transport.exchange(headers, body, reader, on_text)
        except FaultError as error:
            fault = self._keys.failed(key, self._adapt(error.fault, wire, request))
            return replace(fault, message=one_line(self._masked(fault.message, key), 500))
        except RecursionError as error:
            return Fault(FaultKind.PROTOCOL, one_line(f"The reply cannot be parsed: {error}"))
        usage = replace(reply.usage, cost_usd=await self._prices.cost(reply.usage))
        return replace(reply, usage=usage, warning=_dropped_prompt(request, body.size or 0, usage.input_tokens))

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        self._prices.close()
        await self._keys.close()
        if transport is not None:
            await transport.close()

    def _adapt(self, fault: Fault, wire: Wire, request: Request) -> Fault:
        """Remember the quirk that a refusal points to, if avoiding it would have changed what `wire` sent."""
        if fault.kind is not FaultKind.REJECTED or (quirk := suspected_quirk(fault.message)) is None:
            return fault
        if wire.adapted(quirk).body(replace(request, memo=None)) == wire.body(request):
            return fault
        if quirk not in self._wire.quirks:
            self._wire = self._wire.adapted(quirk)
        return Fault(FaultKind.ADAPTED, f"Now {quirk}, after {fault.message}", fault.status)

    def _masked(self, message: str, key: str) -> str:
        for secret in sorted((key, *self._keys.listed, *self._own_headers.values()), key=len, reverse=True):
            if secret:  # a short one, such as the dummy key of a local server, counts only as a whole word
                pattern = re.escape(secret)
                message = re.sub(pattern if len(secret) >= 8 else rf"\b{pattern}\b", "***", message)
        return re.sub(r"://\S*@", "://***@", message)  # a proxy's password


def _dropped_prompt(request: Request, body_bytes: int, reported: int) -> str | None:
    """Ollama cuts a long prompt to its window and answers as usual. A session is told once."""
    plausible = max(reported * _MOST_CHARACTERS_A_TOKEN, _SHORT_PROMPT)
    memo = {} if request.memo is None else request.memo
    if not reported or body_bytes <= plausible or _dropped_prompt in memo:
        return None
    characters = len(request.system) + sum(len(message.text) for message in request.messages)
    characters += sum(len(call.arguments) for m in request.messages if isinstance(m, Assistant) for call in m.calls)
    if characters <= plausible:  # the body was large with images or reasoning, which are counted otherwise
        return None
    memo[_dropped_prompt] = True
    return (
        f"The provider counted {reported:,} input tokens for {characters:,} characters, so it may have dropped part of"
        " the prompt. Raise its context size (for Ollama, OLLAMA_CONTEXT_LENGTH) or lower context_window."
    )
