"""Naming a turn and its history to the remote agent that runs it."""

import contextlib

from turnkeeper.core.errors import StoreError
from turnkeeper.core.transcript import Transcript
from turnkeeper.models.protocol import Handover, Whereabouts
from turnkeeper.runtime.outages import persist
from turnkeeper.runtime.services import Services
from turnkeeper.runtime.turn.cancellation import Leash
from turnkeeper.store import remote_turns, views
from turnkeeper.store.claims import Claim
from turnkeeper.store.protocol import Db


def handover(services: Services, claim: Claim, leash: Leash, transcript: Transcript) -> Handover:
    turn, store = claim.position.turn, services.store

    async def read(db: Db) -> Whereabouts:
        session = None if transcript.began_elsewhere else await remote_turns.history_name(db, turn)
        zone = (await views.accepted(db, turn)).zone
        return Whereabouts(session, zone.name if zone else None)

    async def on_taken(remote_turn: str) -> None:
        with contextlib.suppress(StoreError):  # A stop can still name the turn by its key.
            await store.write(remote_turns.note_remote_turn, turn, remote_turn)

    return Handover(turn, lambda: persist(lambda: store.read(read), lambda: leash.is_pulled), on_taken)
