"""Makes an image ready for a model."""

from typing import BinaryIO

from turnkeeper.core.files import Picture
from turnkeeper.media.messages import Fit, Fitted
from turnkeeper.media.process import decode


async def fit(source: BinaryIO | bytes) -> Picture:
    """The image upright, opaque, and small enough for every provider. Raises UnreadableError.

    A file must have a descriptor. It is read from its start by another process, and its position stays as it is.
    """
    return (await decode(source, Fit(), Fitted)).picture
