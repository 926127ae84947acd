"""Going on with an earlier conversation: which one is the latest, its options, and copying one from before a reset."""

import contextlib
import os

from msgspec.structs import replace

from turnkeeper.commandline import output
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, NotFoundError
from turnkeeper.core.messages import Assistant
from turnkeeper.core.text import one_line
from turnkeeper.core.transcript import Transcript
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import PastConversation
from turnkeeper.store.submission import Submission


async def latest(service: Service, options: TurnOptions) -> PastConversation:
    """The latest conversation in the workspace of these options. Raises NotFoundError."""
    workspace = str(service.workspace_of(options))
    async with contextlib.aclosing(service.past_conversations()) as conversations:
        async for past in conversations:
            if not past.is_imported and is_in(past, workspace):
                return past
    advice = "Leave --continue out to begin one, or choose any with `turnkeeper chat --resume`."
    raise NotFoundError(f"There is no conversation to continue in {one_line(workspace)}. {advice}")


async def was_just_ended(service: Service, past: PastConversation) -> bool:
    """Whether its session has been reset, and nothing said there since. --continue then goes on from the reset."""
    return not past.is_current and await service.last_started(past.session) is None


async def copied_if_reset(service: Service, past: PastConversation, submission: Submission) -> Submission:
    """A reset cannot be undone, so a conversation from before one goes on in a copy, which this message begins.

    The copy gets a new session, because another chat or a program may be using the old session's current history.
    """
    if past.is_current:
        return submission
    transcript, last = Transcript(), await service.last_started(past.session, past.history)
    for entry in await service.history(last) if last else ():
        transcript.apply(entry)
    earlier = list(transcript.messages)
    while earlier and (not isinstance(earlier[-1], Assistant) or earlier[-1].calls):
        earlier.pop()
    return replace(
        submission,
        session=None,
        earlier=tuple(earlier),
        copy_of=past.last_turn,
        title=past.title,
        todo=transcript.todo,
        in_doubt=tuple(sorted(transcript.doubt.effects)),
        exposure=transcript.network.handed_on(),
    )


def is_in(past: PastConversation, workspace: str) -> bool:
    theirs = past.options.workspace
    return theirs is not None and os.path.realpath(theirs) == os.path.realpath(workspace)


def options_for(service: Service, past: PastConversation, given: TurnOptions) -> TurnOptions:
    """A conversation keeps its profile and its model, unless the command line names others."""
    if given.agent not in (None, past.options.agent):
        return given
    profile = replace(given, agent=past.options.agent)
    for wanted in dict.fromkeys([replace(profile, model=given.model or past.options.model), profile]):
        try:
            service.workspace_of(wanted)
        except ConfigError as error:
            output.note(f"The conversation cannot go on as it was set up, so the settings apply. {error}")
        else:
            return wanted
    return given
