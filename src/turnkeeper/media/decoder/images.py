"""Decodes an image, and encodes it as every provider takes it."""

import io
import os
import struct
from importlib import import_module
from typing import BinaryIO

from PIL import ExifTags, Image, ImageStat

from turnkeeper.core.files import Picture
from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.kinds import HEAD_BYTES, media_type

SIDE = 1568
_LONG_SIDE = 2000  # for an image that is over twice as long as wide. Providers refuse more in a request with many
_MOST_BYTES = 1_000_000
_MOST_PIXELS = 100_000_000
_PLUGINS = {
    "image/png": "Png",
    "image/jpeg": "Jpeg",
    "image/gif": "Gif",
    "image/webp": "WebP",
    "image/bmp": "Bmp",
    "image/tiff": "Tiff",
    "image/avif": "Avif",
}
_LOSSY = ("JPEG", "MPO", "HEIF", "AVIF")
_TAKEN = ("PNG", "JPEG", "WEBP", "GIF")
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = None  # `check_pixels` does this, and says how many there are


def fitted(file: BinaryIO, image: Image.Image | None = None) -> Picture:
    """`image` is the file, if it has been opened already."""
    image = image or opened(file)
    if file.seek(0, os.SEEK_END) <= _MOST_BYTES and _is_ready(image):
        file.seek(0)
        return Picture(file.read(), Image.MIME[image.format or ""])
    image.draft(None, _scaled(image.size, _longest_side(image)))  # JPEG decodes much faster to a fraction of its size
    return encoded(upright(image), is_lossy=is_lossy(image))


def opened(file: BinaryIO) -> Image.Image:
    """The image with only its header read. No decoder is tried but the one for its signature."""
    file.seek(0)
    kind = media_type(file.read(HEAD_BYTES), "")
    if kind == "image/heic":
        import_module("pi_heif").register_heif_opener(decode_threads=1, thumbnails=False)
        import_module("PIL.AvifImagePlugin")
        formats = ["HEIF", "AVIF"]  # the brands `mif1` and `msf1` are used by both
    elif kind in _PLUGINS:
        import_module(f"PIL.{_PLUGINS[kind]}ImagePlugin")
        formats = [_PLUGINS[kind].upper()]
    else:
        raise UnreadableError("it is not a PNG, JPEG, GIF, WebP, BMP, TIFF, AVIF or HEIC image")
    if "AVIF" in formats:  # a thread for each core of a large machine would use up the address space
        vars(import_module("PIL.AvifImagePlugin"))["DEFAULT_MAX_THREADS"] = 2
    image = Image.open(file, formats=formats)
    check_pixels(*image.size)
    return image


def check_pixels(width: int, height: int) -> None:
    if (pixels := width * height) > _MOST_PIXELS:
        millions = -(-pixels // 1_000_000)
        raise UnreadableError(f"it has {millions:,} million pixels, and the limit is {_MOST_PIXELS // 10**6} million")


def is_lossy(image: Image.Image) -> bool:
    return image.format in _LOSSY


def orientation(image: Image.Image) -> int:
    return value if isinstance(value := _exif(image).get(ExifTags.Base.Orientation), int) else 1


def upright(image: Image.Image) -> Image.Image:
    """The current frame as it is meant to be seen: turned, opaque, and with 8 bits of grey or RGB."""
    image.load()  # which turns a TIFF, and removes its orientation
    # `ImageOps.exif_transpose` also rewrites the other tags, and fails on those that cameras get wrong.
    if (turn := _TURNS.get(orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):
        return _eight_bit(image)
    if image.has_transparency_data:
        return _opaque(image if image.mode == "RGBA" else image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")


def encoded(image: Image.Image, *, is_lossy: bool = False) -> Picture:
    """Scale an upright image down. It becomes a PNG, which keeps text crisp, unless it is a photo or too large."""
    side = _longest_side(image)
    attempts: list[tuple[str, dict[str, int]]] = [] if is_lossy else [("PNG", {"compress_level": 3})]
    attempts += [("JPEG", {"quality": 88, "subsampling": 0}), ("JPEG", {"quality": 75})]
    while True:
        small = image.resize(_scaled(image.size, side), Image.Resampling.LANCZOS, reducing_gap=3)
        small.info = {}
        for name, options in attempts:
            small.save(data := io.BytesIO(), name, **options)
            if data.tell() <= _MOST_BYTES:
                return Picture(data.getvalue(), Image.MIME[name])
        side, attempts = max(small.size) * 4 // 5, attempts[-1:]


def _exif(image: Image.Image) -> Image.Exif:
    try:
        return image.getexif()
    except (SyntaxError, ValueError, struct.error):  # the pixels may still be whole
        return Image.Exif()


def _is_ready(image: Image.Image) -> bool:
    if image.format not in _TAKEN or max(image.size) > _longest_side(image) or getattr(image, "is_animated", False):
        return False
    image.load()  # a provider would refuse the whole request over a damaged image
    is_located = ExifTags.IFD.GPSInfo in _exif(image) or b"GPSL" in image.info.get("xmp", b"")
    if is_located or orientation(image) in _TURNS or image.mode.startswith(("I", "CMYK")):
        return False
    # Providers differ in what they put behind transparent pixels, and some put black.
    return not image.has_transparency_data or image.convert("RGBA").getchannel("A").getextrema() == (255, 255)


def _longest_side(image: Image.Image) -> int:
    return _LONG_SIDE if max(image.size) > 2 * min(image.size) else SIDE


def _scaled(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, and a sensor seldom uses its whole range, so the range is stretched."""
    values = (image if image.mode == "F" else image.convert("I")).convert("F")
    darkest, lightest = (value for value in values.getextrema() if isinstance(value, int | float))
    darkest = min(darkest, 0)
    scale = 255 / (lightest - darkest or 1)
    return values.point(lambda value: value * scale - darkest * scale).convert("L")


def _opaque(image: Image.Image) -> Image.Image:
    """Put the image on white, or on dark grey if all that it shows is light."""
    sample = image.resize(_scaled(image.size, SIDE), Image.Resampling.NEAREST)
    seen = ImageStat.Stat(sample.convert("L"), sample.getchannel("A"))
    is_light = seen.count[0] and sum(seen.h[:160]) < seen.count[0] / 1000
    backdrop = Image.new("RGB", image.size, "#333" if is_light else "white")
    backdrop.paste(image, mask=image)
    return backdrop
