import asyncio
import io
import random
import struct
import zlib

import pytest
from PIL import ExifTags, Image

from turnkeeper.media.errors import UnreadableError
from turnkeeper.media.pictures import fit


def saved(image, kind, **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


async def seen(data):
    picture = await fit(data)
    image = Image.open(io.BytesIO(picture.data))
    assert picture.media_type == Image.MIME[image.format]
    assert len(picture.data) <= 1_000_000
    return image


def halves(mode, left, right, size=(40, 20)):
    image = Image.new(mode, size, right)
    image.paste(Image.new(mode, (size[0] // 2, size[1]), left))
    return image


def claiming(width, height):
    data = bytearray(saved(Image.new("1", (1, 1)), "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF"])
async def test_an_image_that_is_ready_is_not_changed_nor_its_file_moved(kind, tmp_path):
    data = saved(halves("RGB", "red", "blue"), kind)
    with (tmp_path / "image").open("w+b") as file:
        file.write(data)
        assert (await fit(file)).data == data
        assert file.tell() == len(data)


async def test_a_photo_is_turned_upright_and_scaled():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = await seen(saved(halves("L", 0, 255, (3200, 2400)), "JPEG", exif=exif, comment="private"))
    assert (image.format, image.size) == ("JPEG", (1176, 1568))
    assert image.getpixel((1000, 100)) < 10 < 245 < image.getpixel((100, 1500))
    assert not image.getexif() and "comment" not in image.info


async def test_the_place_of_a_photo_is_removed():
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    assert not (await seen(saved(halves("L", 0, 255), "JPEG", exif=exif))).getexif()


async def test_damaged_exif_does_not_spoil_an_image():
    assert (await seen(saved(halves("L", 0, 255), "PNG", exif=b"nonsense"))).size == (40, 20)


async def test_a_tall_screenshot_stays_a_png_and_gets_more_height():
    image = await seen(saved(halves("L", 0, 255, (600, 4000)), "PNG"))
    assert (image.format, image.size) == ("PNG", (300, 2000))


async def test_noise_is_brought_under_a_megabyte():
    noise = Image.frombytes("RGB", (800, 800), random.Random(1).randbytes(3 * 800 * 800))
    assert (await seen(saved(noise, "BMP"))).format == "JPEG"


@pytest.mark.parametrize(
    ("image", "kind", "options"),
    [
        (halves("RGBA", (0, 0, 0, 255), (0, 0, 0, 0)), "PNG", {}),
        (halves("RGBA", (255, 255, 255, 0), (255, 255, 255, 255)), "PNG", {}),
        (halves("CMYK", (0, 0, 0, 255), (0, 0, 0, 0)), "JPEG", {}),
        (halves("I;16", 300, 4000), "PNG", {}),
        (halves("1", 0, 1), "TIFF", {"compression": "group4"}),
        (halves("RGB", "black", "white"), "AVIF", {}),
        (halves("L", 0, 255), "GIF", {"save_all": True, "append_images": [halves("L", 255, 0)]}),
    ],
    ids=["black on nothing", "white on nothing", "CMYK", "16 bits", "fax", "AVIF", "animated"],
)
async def test_dark_stays_dark_and_light_stays_light(image, kind, options):
    result = await seen(saved(image, kind, **options))
    assert result.format in ("PNG", "JPEG") and result.mode in ("L", "RGB")
    assert result.convert("L").getpixel((5, 5)) < 60 < 220 < result.convert("L").getpixel((35, 5))


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "it is empty"),
        (saved(Image.linear_gradient("L"), "PNG")[:200], "it is damaged"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "it is not a PNG, JPEG"),
        (claiming(30_000, 30_000), "it has 900 million pixels, and the limit is 100 million"),
    ],
    ids=["empty", "cut", "PostScript", "bomb"],
)
async def test_a_bad_image_is_refused(data, why):
    with pytest.raises(UnreadableError, match=why):
        await fit(data)


async def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "large").open("w+b") as file, pytest.raises(UnreadableError, match="200 MB, and the limit is 100"):
        file.truncate(200_000_000)
        await fit(file)


async def test_modules_in_the_current_folder_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "msgspec.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert (await seen(saved(halves("L", 0, 255), "BMP"))).size == (40, 20)


async def test_several_loops_share_the_decoders():
    data = saved(halves("L", 0, 255), "PNG")
    pictures = await asyncio.gather(*(asyncio.to_thread(asyncio.run, fit(data)) for _ in range(5)))
    assert {picture.data for picture in pictures} == {data}
