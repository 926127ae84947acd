import os

import pytest

from tests.support.legacy import LEGACY
from turnkeeper.tools.protocol import ToolError

each_encoding = pytest.mark.parametrize(("encoding", "words"), LEGACY.items())


@each_encoding
@pytest.mark.parametrize("habit", [{}, {"encoding": "utf-8"}])
async def test_utf8_is_never_put_into_another_encoding(bench, encoding, words, habit):
    path = bench.file("a", data := f"; {words}\r\ntitle=none\r\n".encode(encoding))
    for old, new in [("none", words), (words, "gone")]:
        with pytest.raises(ToolError, match=r"not UTF-8.*encoding"):
            await bench.call("patch", path="a", old_string=old, new_string=new, **habit)
    with pytest.raises(ToolError, match=r"not UTF-8.*encoding"):
        await bench.call("write_file", path="a", content=words, **habit)
    assert path.read_bytes() == data


@each_encoding
async def test_a_named_encoding_is_read_and_kept(bench, encoding, words):
    path = bench.file("a", f"; {words}\r\ntitle=none\r\n".encode(encoding))
    assert (await bench.text("read_file", path="a")).startswith("[This file is not valid UTF-8")
    assert await bench.text("read_file", path="a", encoding=encoding) == f"; {words}\ntitle=none\n"
    await bench.call("patch", path="a", old_string="none", new_string=words, encoding=encoding)
    assert path.read_bytes() == f"; {words}\r\ntitle={words}\r\n".encode(encoding)
    await bench.call("write_file", path="a", content=f"{words}\n", encoding=encoding)
    assert path.read_bytes() == f"{words}\r\n".encode(encoding)


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16", "utf-16-le", "utf-8-sig"])
async def test_a_new_file_is_saved_in_the_encoding_that_is_named(bench, encoding):
    await bench.call("write_file", path="a", content="Шлюз", encoding=encoding)
    assert (bench.workspace / "a").read_bytes() == "Шлюз".encode(encoding)
    assert await bench.text("read_file", path="a", encoding=encoding) == "Шлюз"


@pytest.mark.parametrize(
    "head", ['<?xml version="1.0" encoding="{}"?>', "<head><meta charset={}>", "#!/bin/python\n# -*- coding: {} -*-"]
)
async def test_an_ascii_file_keeps_the_encoding_that_it_declares(bench, head):
    text = f"{head}\nnone\n"
    path = bench.file("a", text.format("Shift_JIS").encode())
    with pytest.raises(ToolError, match="declares shift_jis"):
        await bench.call("patch", path="a", old_string="none", new_string="水門")
    await bench.call("patch", path="a", old_string="none", new_string="水門", encoding="shift_jis")
    assert path.read_bytes() == text.format("Shift_JIS").replace("none", "水門").encode("shift_jis")

    path = bench.file("b", text.format("Shift_JIS").encode())
    await bench.call("write_file", path="b", content=(converted := text.format("UTF-8") + "水門"))
    assert path.read_bytes() == converted.encode()


async def test_the_note_offers_readings_to_choose_from(bench):
    bench.file("a", "水門は朝の六時に開きます。\n".encode("shift_jis"))
    assert 'cp932 gives "水門は朝の六時に開きます。"' in await bench.text("read_file", path="a")


@pytest.mark.parametrize(("old", "new"), [("\\", "/"), ("\ufffd\\", "x"), ("\ufffd", "\ufffd-")])
async def test_half_of_a_character_is_not_taken_for_ascii(bench, old, new):
    path = bench.file("a", data := "表 C:\\data".encode("shift_jis"))
    with pytest.raises(ToolError, match="cut one of its characters"):
        await bench.call("patch", path="a", old_string=old, new_string=new, replace_all=True)
    assert path.read_bytes() == data
    await bench.call("patch", path="a", old_string=" C:\\", new_string=" D:/")
    assert path.read_bytes() == "表 D:/data".encode("shift_jis")


@pytest.mark.parametrize(
    ("data", "encoding", "problem"),
    [
        ("я=1".encode("cp1251"), "cp1251", "cp1251 has no '界'"),
        ("я=1".encode(), "gbk", "is UTF-8, not gbk"),
        ("я=1".encode("utf-16"), "gbk", "byte order mark"),
        (b"\xff=1", "gbk", "not valid gbk"),
        (b"\x87\x90=1", "cp932", "would change other bytes"),
        (b"=1", "rot13", "no encoding named"),
    ],
)
async def test_an_encoding_that_does_not_fit_changes_nothing(bench, data, encoding, problem):
    path = bench.file("a", data)
    with pytest.raises(ToolError, match=problem):
        await bench.call("patch", path="a", old_string="1", new_string="界", encoding=encoding)
    assert path.read_bytes() == data


async def test_a_huge_utf8_file_is_not_taken_for_another_encoding(bench):
    os.truncate(path := bench.file("a", "界" * 5000), 20_000_000)
    await bench.call("write_file", path="a", content="é")
    assert path.read_text() == "é"


async def test_a_search_says_which_files_it_could_not_read_rightly(bench):
    bench.file("old.txt", "lock=Шлюз\nopen=1\n".encode("cp1251"))
    assert await bench.text("search_files", pattern="open") == "old.txt:2:open=1"
    for pattern, found in [("lock", "old.txt:1:lock=" + "\ufffd" * 4), ("Шлюз", "[No matches.]")]:
        assert (await bench.text("search_files", pattern=pattern)).startswith(f"{found}\n[old.txt is not valid UTF-8")
    assert await bench.text("search_files", pattern="Шлюз", encoding="cp1251") == "old.txt:1:lock=Шлюз"
