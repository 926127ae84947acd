"""Identifies a turn and its history to the remote agent that runs it."""

import contextlib
from collections.abc import AsyncIterator

from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import StoreError
from turnkeeper.core.files import File
from turnkeeper.core.replies import RemoteResult
from turnkeeper.core.transcript import Transcript
from turnkeeper.media import kinds
from turnkeeper.models.protocol import RemoteSession, RemoteTurn
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.runtime.sent_files import store_sent
from turnkeeper.runtime.shared import SharedState
from turnkeeper.runtime.turn.cancellation import CancelScope
from turnkeeper.store import lookups, remote_turns
from turnkeeper.store.claims import Claim
from turnkeeper.store.protocol import Db

NO_ADDRESS = RemoteResult("not_configured", Reason.SETUP_FAILED, error='The provider "proxy" needs a base_url.')


def remote_turn_for(shared: SharedState, claim: Claim, scope: CancelScope, transcript: Transcript) -> RemoteTurn:
    turn, store = claim.position.turn, shared.store

    async def read(db: Db) -> RemoteSession:
        session = None if transcript.began_elsewhere else await remote_turns.history_name(db, turn)
        accepted = await lookups.accepted(db, turn)
        zone = accepted.zone.name if accepted.zone else None
        return RemoteSession(session, zone, remote_turns.remote_user(accepted.options))

    async def on_taken(remote_id: str) -> None:
        with contextlib.suppress(StoreError):  # A stop can still name the turn by its key.
            await store.write(remote_turns.note_remote_turn, turn, remote_id)

    async def keep(filename: str, chunks: AsyncIterator[bytes]) -> File:
        with shared.blobs.spool() as content:
            async for chunk in chunks:
                await content.add(chunk)
            return await store_sent(shared, turn, claim.user, content, filename)

    return RemoteTurn(
        turn=turn,
        look_up=lambda: retry_on_outage(lambda: store.read(read), lambda: scope.is_cancelled),
        on_taken=on_taken,
        attachments=[file for file, is_new in transcript.turn_files if is_new or not kinds.is_image(file.media_type)],
        read=lambda file: shared.blobs.chunks(file.blob),
        keep=keep,
    )
