"""Naming a turn and its history to the remote agent that runs it."""

from turnkeeper.core.transcript import Transcript
from turnkeeper.models.protocol import Handover
from turnkeeper.runtime.leash import Leash
from turnkeeper.runtime.services import Services
from turnkeeper.store.claims import Claim


def handover(services: Services, claim: Claim, leash: Leash, transcript: Transcript) -> Handover:
    session, history = claim.position.session, claim.history
    name = None if transcript.began_elsewhere else f"{session}#{history}" if history else session
    is_resumed = services.will_resume(claim.hosted)
    return Handover(claim.position.turn, name, lambda: bool(leash.stop) or not is_resumed)
