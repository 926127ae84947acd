"""Going on with an earlier conversation: which one is the latest, and which of its options still apply."""

import contextlib
import os

from msgspec.structs import replace

from turnkeeper.commandline import output
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import PastConversation


async def latest(service: Service, options: TurnOptions) -> PastConversation:
    """The latest conversation in the workspace of these options. Raises NotFoundError."""
    workspace = str(service.workspace_of(options))
    async with contextlib.aclosing(service.past_conversations()) as conversations:
        async for past in conversations:
            if not past.is_imported and is_in(past, workspace):
                return past
    advice = "Leave --continue out to begin one, or choose any with `turnkeeper chat --resume`."
    raise NotFoundError(f"There is no conversation to continue in {one_line(workspace)}. {advice}")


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
