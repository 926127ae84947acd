"""A runtime for AI agents in which every accepted message gets exactly one recorded ending.

Only what this package and `turnkeeper.testing` export is public.
"""

import logging

from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.entries import Rule
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.files import File
from turnkeeper.core.turns import Approval, Turn
from turnkeeper.interfaces.library.runtime import Agent, Runtime
from turnkeeper.tools.functions import tool
from turnkeeper.tools.protocol import OutcomeUnknownError, ToolError
from turnkeeper.views.events import Event

__all__ = [
    "Agent",
    "Approval",
    "Event",
    "File",
    "OutcomeUnknownError",
    "Reason",
    "Rule",
    "Runtime",
    "Status",
    "ToolError",
    "Turn",
    "TurnkeeperError",
    "tool",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())
