"""Why an image, a document or a web page is refused."""

from turnkeeper.core.errors import InvalidInputError


class UnreadableError(InvalidInputError):
    """The message is a lower-case clause, such as "it is damaged", which the caller puts into a sentence."""
