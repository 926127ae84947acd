"""The smallest files of their kinds."""

import io

from PIL import Image


def _png():
    Image.new("RGB", (2, 2), "red").save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def _ogg_page(position, packet):
    return b"OggS\0\0" + position.to_bytes(8, "little") + bytes(12) + bytes([1, len(packet)]) + packet


PNG = _png()
OPUS = _ogg_page(0, b"OpusHead" + bytes(11)) + _ogg_page(96_000, b"OggS is in this packet too")  # two seconds
