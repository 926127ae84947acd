"""An image file as a document. A TIFF has pages, and a tall screenshot is cut into parts that stay legible."""

from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image

from turnkeeper.media.decoder.images import SIDE, check_pixels, encoded, fitted, is_lossy, opened, orientation, upright
from turnkeeper.media.decoder.paging import Document, Figure

_OVERLAP = 60  # pixels, so that each line of text is whole in one of two parts


def open_image(file: BinaryIO) -> Document:
    image = opened(file)
    frames = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    # Pillow itself gives a TIFF's size as it is after turning.
    is_on_its_side = image.format != "TIFF" and orientation(image) in range(5, 9)
    width, height = image.size[::-1] if is_on_its_side else image.size
    summary = f"{image.format} image, {width} x {height} pixels"
    if frames > 1:
        return _by_frame(image, summary, frames)
    if height > max(3 * width, 2 * SIDE):
        return _by_part(upright(image), summary, is_lossy=is_lossy(image))
    if image.format != "MPO" and getattr(image, "is_animated", False):
        summary += ", of which only the first frame is shown"
    picture = fitted(file, image)
    return Document(summary, lambda _: [Figure("", lambda: picture)], 1)


def _by_frame(image: Image.Image, summary: str, frames: int) -> Document:
    def page(number: int) -> Iterator[Figure]:
        image.seek(number - 1)
        check_pixels(*image.size)
        picture = encoded(upright(image.copy()))
        yield Figure(f"[Page {number} is shown as an image.]", lambda: picture)

    return Document(f"{summary}, {frames} pages", page, frames)


def _by_part(image: Image.Image, summary: str, *, is_lossy: bool) -> Document:
    height = max(SIDE, image.width)
    tops = range(0, image.height - _OVERLAP, height - _OVERLAP)

    def page(number: int) -> Iterator[Figure]:
        top, bottom = tops[number - 1], min(tops[number - 1] + height, image.height)
        label = f"[Part {number}, from y={top} to y={bottom}, is shown as an image.]"
        yield Figure(label, lambda: encoded(image.crop((0, top, image.width, bottom)), is_lossy=is_lossy))

    return Document(f"{summary}, in {len(tops)} parts", page, len(tops), "part")
