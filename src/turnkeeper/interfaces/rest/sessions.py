"""`/v1/sessions`."""

import logging

from turnkeeper.core.turns import Session
from turnkeeper.gateway.http.inputs import ForUser, Page, UserPaging, bad_cursor
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.service.service import Service
from turnkeeper.store.deletion import LINGERS
from turnkeeper.system.threads import in_thread
from turnkeeper.views.transcript import ShownMessage

log = logging.getLogger(__name__)


class SessionRoutes(Routes):
    @route("GET", "/v1/sessions")
    async def list_sessions(self, service: Service, query: UserPaging) -> Page[Session]:
        """List sessions, the most recently used first."""
        try:
            at, _, name = (query.after or "").partition("_")
            after = (float(at), bytes.fromhex(name).decode().replace("\0", "")) if query.after else None
        except ValueError:
            raise bad_cursor() from None
        sessions, last = await service.acting_for(query.user).sessions(query.limit, after)
        return Page(sessions, last and f"{last[0]!r}_{last[1].encode().hex()}")

    @route("GET", "/v1/sessions/{session}")
    async def get_session(self, service: Service, session: str, query: ForUser) -> Session:
        """Fetch a session."""
        return await service.acting_for(query.user).session(session)

    @route("GET", "/v1/sessions/{session}/messages")
    async def list_messages(self, service: Service, session: str, query: UserPaging) -> Page[ShownMessage]:
        """A session's transcript, newest first. Each turn's notice and reason are part of it."""
        turn, _, count = (query.after or "").rpartition(".")
        if query.after and not (turn and count.isascii() and count.isdecimal() and len(count) < 10):
            raise bad_cursor()
        after = (turn, int(count)) if turn else None
        messages, rest = await service.acting_for(query.user).page_of_transcript(session, query.limit, after)
        return Page(messages, rest and f"{rest[0]}.{rest[1]}")

    @route("POST", "/v1/sessions/{session}/reset")
    async def reset_session(self, service: Service, session: str, query: ForUser) -> Session:
        """Begin a new history under the same name. A turn that is under way is stopped."""
        service = service.acting_for(query.user)
        await service.reset(session)
        return await service.session(session)

    @route("DELETE", "/v1/sessions/{session}", {204: "Erased", 409: "A turn is open"})
    async def delete_session(self, service: Service, session: str, query: ForUser) -> None:
        """Erase a session, its turns, and the finished tasks that it made. A task's own session takes the task too."""
        deleted = await service.acting_for(query.user).delete_session(session, service.engine.feature_rows())
        await in_thread(service.engine.builder.sandbox.home.erase_tmp, deleted.sessions)
        if deleted.unsent:
            log.warning("The session %s was deleted with deliveries still unsent: %d.", session, deleted.unsent)
        if not deleted.is_scrubbed:
            log.warning("A session has been deleted. %s", LINGERS)
