"""Errors for requests that the runtime does not accept. A failure inside a turn becomes an ending instead."""


class TurnkeeperError(Exception):
    """The message is one line for people to read, and gives the cause and the fix."""


class ConfigError(TurnkeeperError):
    """A setting, or an argument that stands for one, is wrong or missing."""


class InvalidInputError(TurnkeeperError):
    """A message or decision is malformed."""


class TooLargeError(InvalidInputError):
    """A file is over the limit."""


class NotAllowedError(TurnkeeperError):
    """Only an admin may do that."""


class NotFoundError(TurnkeeperError):
    """No such turn or session."""


class ConflictError(TurnkeeperError):
    """The request does not fit the present state: a decision that is no longer pending, say."""


class QueueFullError(TurnkeeperError):
    """The session's queue of waiting messages is full."""


class ClosedError(TurnkeeperError):
    """The runtime closed while somebody was waiting on a turn."""

    def __init__(self, turn: str) -> None:
        super().__init__(f"The runtime closed before turn {turn} ended. The turn is kept, and can be resumed.")


class StoreError(TurnkeeperError):
    """The store cannot be opened or cannot commit. Nothing was acknowledged."""


class BlobGoneError(StoreError):
    """A blob was swept while its holder was taken for dead. Storing it again helps, and a retry alone does not."""

    def __init__(self) -> None:
        super().__init__("A file was removed from the store while it was being taken in. Send it again.")


class DamageError(StoreError):
    """Something in the store is corrupt. Unlike an outage this is permanent, so retrying does not help."""
