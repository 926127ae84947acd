"""Naming a turn and its history to the remote agent that runs it."""

import contextlib

from turnkeeper.core.errors import StoreError
from turnkeeper.core.transcript import Transcript
from turnkeeper.models.protocol import Handover
from turnkeeper.runtime.leash import Leash
from turnkeeper.runtime.patience import persist
from turnkeeper.runtime.services import Services
from turnkeeper.store import handovers
from turnkeeper.store.claims import Claim


def handover(services: Services, claim: Claim, leash: Leash, transcript: Transcript) -> Handover:
    turn, store = claim.position.turn, services.store

    async def session() -> str | None:
        if transcript.began_elsewhere:
            return None
        return await persist(lambda: store.read(handovers.history_name, turn), lambda: leash.is_pulled)

    async def on_taken(remote_turn: str) -> None:
        with contextlib.suppress(StoreError):  # A stop can still name the turn by its key.
            await store.write(handovers.note_remote_turn, turn, remote_turn)

    return Handover(turn, session, on_taken)
