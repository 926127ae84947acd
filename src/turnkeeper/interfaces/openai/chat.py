"""`/v1/chat/completions` and `/v1/models`."""

import time
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from turnkeeper.core.endings import Status
from turnkeeper.core.turns import Turn
from turnkeeper.gateway.http.routes import route
from turnkeeper.gateway.http.streams import frame
from turnkeeper.interfaces.openai.conversation import Item
from turnkeeper.interfaces.openai.profiles import DEFAULT_MODEL
from turnkeeper.interfaces.openai.responder import (
    HEADERS,
    MODEL,
    MOST_BYTES,
    STATUSES,
    USER,
    Json,
    Responder,
    acting_for,
)
from turnkeeper.service.service import Service


class ChatRequest(Struct, frozen=True):
    """Other fields, such as `temperature` and `tools`, are ignored: the agent's own settings apply."""

    messages: list[Item]
    model: Annotated[str, Meta(description=MODEL)] = DEFAULT_MODEL
    stream: bool | None = False
    user: Annotated[str, Meta(description=USER)] | None = None
    safety_identifier: Annotated[str, Meta(description="For an admin: stands for `user`")] | None = None


class ChatRoutes(Responder):
    @route("POST", "/v1/chat/completions", STATUSES, headers=HEADERS, media="text/event-stream", most_bytes=MOST_BYTES)
    async def complete_chat(
        self, service: Service, request: web.Request, body: ChatRequest
    ) -> Json | web.StreamResponse:
        """Run a turn, in the form of OpenAI's chat completions."""
        if (refusal := self.refusal_of(body.model)) is not None:
            return refusal
        service = acting_for(service, body.user, body.safety_identifier)
        async with service.files.intake() as intake:
            submission = await self.submission(intake, request, body.model, body.messages)
            return await self.respond(service, request, submission, _Chat(body.model), bool(body.stream))

    @route("GET", "/v1/models")
    async def list_models(self, service: Service) -> Json:
        """The default agent and the caller's profiles, as OpenAI lists models."""
        who = service.principal
        profiles = service.engine.home.settings.agents if who.is_admin else filter(None, [who.given.agent])
        names = dict.fromkeys([DEFAULT_MODEL, *profiles])
        models = [{"id": name, "object": "model", "created": 0, "owned_by": "turnkeeper"} for name in names]
        return {"object": "list", "data": models}


class _Chat:
    def __init__(self, model: str) -> None:
        self._head: Json = {"id": "", "object": "chat.completion.chunk", "created": int(time.time()), "model": model}

    def whole(self, turn: Turn, text: str) -> object:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": _finish(turn)}
        head = self._head | {"id": f"chatcmpl-{turn.id}", "object": "chat.completion"}
        return head | {"choices": [choice], "usage": _usage(turn), "turn": turn}

    def opening(self, turn: str) -> bytes:
        self._head["id"] = f"chatcmpl-{turn}"
        return frame(self._chunk({"role": "assistant", "content": ""}))

    def delta(self, text: str) -> bytes:
        return frame(self._chunk({"content": text}))

    def closing(self, turn: Turn) -> bytes:
        return frame(self._chunk({}, _finish(turn)) | {"usage": _usage(turn), "turn": turn}) + b"data: [DONE]\n\n"

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        return self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def _finish(turn: Turn) -> str:
    return "length" if turn.status is Status.LIMITED else "stop"


def _usage(turn: Turn) -> Json:
    usage = turn.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
