"""Why a request to the runtime was not accepted. What goes wrong inside a turn is an ending instead."""


class TurnkeeperError(Exception):
    """Its message is one line for people, with the cause and the cure."""


class ConfigError(TurnkeeperError):
    """A setting, or an argument that stands for one, is wrong or missing."""


class InvalidInputError(TurnkeeperError):
    """A message or decision is malformed."""


class NotFoundError(TurnkeeperError):
    """No such turn or session."""


class ConflictError(TurnkeeperError):
    """The request does not fit the present state: a decision that is no longer pending, say."""


class QueueFullError(TurnkeeperError):
    """The session has as many waiting messages as it may."""


class ClosedError(TurnkeeperError):
    """The runtime closed while somebody was waiting on a turn."""

    def __init__(self, turn: str) -> None:
        super().__init__(f"The runtime closed before turn {turn} ended. The turn is kept, and can be resumed.")


class StoreError(TurnkeeperError):
    """The store cannot be opened or cannot commit. Nothing was acknowledged."""


class DamageError(StoreError):
    """Something in the store is corrupt. Unlike an outage, it does not pass, so trying again is of no use."""
