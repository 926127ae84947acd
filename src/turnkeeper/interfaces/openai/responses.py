"""`/v1/responses`."""

import itertools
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


class _Named(Struct, frozen=True):
    id: str


class ResponseRequest(Struct, frozen=True):
    """Other fields, such as `temperature` and `tools`, are ignored: the agent's own settings apply."""

    input: str | list[Item]
    model: Annotated[str, Meta(description=MODEL)] = DEFAULT_MODEL
    instructions: str | None = None
    previous_response_id: Annotated[str, Meta(description="Continue that response's session")] | None = None
    conversation: Annotated[str, Meta(description="The name of a session")] | _Named | None = None
    stream: bool | None = False
    user: Annotated[str, Meta(description=USER)] | None = None
    safety_identifier: Annotated[str, Meta(description="For an admin: stands for `user`")] | None = None


class ResponseRoutes(Responder):
    @route("POST", "/v1/responses", STATUSES, headers=HEADERS, media="text/event-stream", most_bytes=MOST_BYTES)
    async def create_response(
        self, service: Service, request: web.Request, body: ResponseRequest
    ) -> Json | web.StreamResponse:
        """Run a turn, in the form of OpenAI's Responses API."""
        if (refusal := self.refusal_of(body.model)) is not None:
            return refusal
        service = acting_for(service, body.user, body.safety_identifier)
        session = body.conversation.id if isinstance(body.conversation, _Named) else body.conversation or ""
        if body.previous_response_id:
            previous = await service.turn(body.previous_response_id.removeprefix("resp_"))
            if previous.user != service.principal.user and not previous.group:  # The session is that user's.
                service = service.acting_for(previous.user)
            session = previous.session
        items = [Item("user", body.input)] if isinstance(body.input, str) else body.input
        async with service.files.intake() as intake:
            submission = await self.submission(intake, request, body.model, items, body.instructions, session)
            return await self.respond(service, request, submission, _Responses(body), bool(body.stream))


class _Responses:
    def __init__(self, body: ResponseRequest) -> None:
        self._head: Json = {"object": "response", "created_at": int(time.time()), "model": body.model}
        self._head |= {"instructions": body.instructions, "previous_response_id": body.previous_response_id}
        self._head |= {"parallel_tool_calls": False, "tool_choice": "none", "tools": [], "error": None}
        self._numbers = itertools.count()
        self._place: Json = {}
        self._sent: list[str] = []

    def whole(self, turn: Turn, text: str) -> Json:
        is_limited, usage = turn.status is Status.LIMITED, turn.usage
        status = "incomplete" if is_limited else "completed"
        return self._head | {
            "id": f"resp_{turn.id}",
            "status": status,
            "incomplete_details": {"reason": "max_output_tokens"} if is_limited else None,
            "output": [_message(turn.id, status, [_part(text)])],
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cache_read_tokens},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
            "turn": turn,
        }

    def opening(self, turn: str) -> bytes:
        self._place = {"item_id": f"msg_{turn}", "output_index": 0, "content_index": 0}
        response = self._head | {"id": f"resp_{turn}", "status": "in_progress", "output": []}
        return (
            self._event("created", response=response)
            + self._event("in_progress", response=response)
            + self._event("output_item.added", output_index=0, item=_message(turn, "in_progress", []))
            + self._event("content_part.added", **self._place, part=_part(""))
        )

    def delta(self, text: str) -> bytes:
        self._sent.append(text)
        return self._event("output_text.delta", **self._place, delta=text, logprobs=[])

    def closing(self, turn: Turn) -> bytes:
        text = "".join(self._sent)
        response = self.whole(turn, text)
        return (
            self._event("output_text.done", **self._place, text=text, logprobs=[])
            + self._event("content_part.done", **self._place, part=_part(text))
            + self._event("output_item.done", output_index=0, item=response["output"][0])
            + self._event(response["status"], response=response, turn=turn)
        )

    def _event(self, name: str, **fields: object) -> bytes:
        return frame({"type": f"response.{name}", "sequence_number": next(self._numbers), **fields}, f"response.{name}")


def _message(turn: str, status: str, content: list[Json]) -> Json:
    return {"id": f"msg_{turn}", "type": "message", "role": "assistant", "status": status, "content": content}


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}
