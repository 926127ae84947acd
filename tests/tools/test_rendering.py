"""Output is shown as a terminal would show it, however it is split into reads."""

import random
import tracemalloc

import pytest

from turnkeeper.tools.output.printout import Printout
from turnkeeper.tools.output.renderer import Renderer
from turnkeeper.tools.protocol import OUTPUT_CAP

SMALL = (4, 10)


def shown(text, size=None, step=65_536):
    data, printout = text.encode(), Printout(Renderer(size))
    for start in range(0, len(data), step):
        printout.feed(data[start : start + step])
    printout.finish()
    return printout.whole().render(OUTPUT_CAP)


PIPED = {
    "a progress bar": ("get  1%\rget 50%\rget 100%\ndone\n", "get 100%\ndone\n"),
    "a shorter redraw": ("downloading\rok\n", "okwnloading\n"),
    "blanked with spaces": ("working...\r          \rok\n", "ok\n"),
    "erased": ("working...\r\x1b[Kok\nagain\x1b[2K\x1b[1Gyes\n", "ok\nyes\n"),
    "a return at the end": ("50%\r", "50%"),
    "a spinner": ("wait |\b/\b-\b\\\bdone\n", "wait done\n"),
    "bold in a manual": ("N\bNA\bAM\bME\bE _\bx\n", "NAME x\n"),
    "several lines": ("top\na: 1\nb: 1\n\x1b[2A\x1b[2Ka: 2\n\x1b[2Kb: 2\nend\n", "top\na: 2\nb: 2\nend\n"),
    "one line of several": ("a: wait\nb: wait\n\x1b[2A\x1b[2K\ra: done\r\x1b[2B", "a: done\nb: wait\n"),
    "fewer lines": ("a\nb\nc\n\x1b[2F\x1b[Jok\n", "a\nok\n"),
    "a saved cursor": ("n=\x1b71\x1b82\x1b[s3\x1b[u4\n", "n=24\n"),
    "colours": ("\x1b[1;38;2;1;2;3mred\x1b[m\x1b[K \x1b[4:3mx\x1b(B\x1b[0m\x0f\x1b[?25h\a\n", "red x\n"),
    "a title and a link": ("\x1b]0;title\a\x1b]8;;http://a.test\x1b\\link\x1b]8;;\x1b\\\n", "link\n"),
    "an unclosed title": ("\x1b]oops\nreal\n\x1b]end", "oops\nreal\nend"),
    "a cut sequence": ("text\x1b[3", "text"),
    "CRLF": ("a \r\n\r\n\tb\r\r\nc", "a \n\n\tb\nc"),
    "tabs": ("a\tb\n\tc\rxy\n", "a\tb\nxy      c\n"),
    "wide characters": ("世界 1%\rabcd\né\u0301e\u0301x\b!\n世界\ra\n", "abcd 1%\né\u0301e\u0301!\na 界\n"),
    "frames": ("before\n\x1b[H\x1b[2J1\n\x1b[2J\x1b[H2\n\x1b[H\x1b[J3\n", "before\n3\n"),
    "a clearing at the end": ("\x1bcerror\n\x1bc", "error\n"),
    "other controls": ("a\x0cb\x01\n\n\n", "a\x0cb\x01\n\n\n"),
}
ON_A_TERMINAL = {
    "a long line": ("0123456789abcdefghij世界\r\nx", "0123456789abcdefghij世界\nx"),
    "a wrapped redraw": ("top\r\n0123456789ab\r\n\x1b[2A\x1b[Jok\r\n", "top\nok\n"),
    "a bare line feed": ("ab\nc\r\n", "ab\n  c\n"),
    "a full screen": ("$\r\n\x1b[?1049h\x1b[2J\x1b[3;2Hb\x1b[Ha\x1b[2b\x1b[?1049lbye\r\n", "$\naaa\n\n b\nbye\n"),
    "a box": ("\x1b(0lqk\x1b(Bq", "┌─┐q"),
    "a status line": ("\x1b[1;3r\x1b7\x1b[4Hbar\x1b81\r\n2\r\n3\r\n4\r\n5", "1\n2\n3\n4\n5\nbar"),
    "a scrolled pane": ("\x1b[?47ha\r\nb\r\nc\r\nd\x1b[2;3r\x1b[3H\nx\x1b[2H\x1bMy", "a\ny\nc\nd\n"),
    "edited rows": ("a\r\nb\r\nc\x1b[H\x1b[M\x1b[2H\x1b[Lx", "b\nx\nc"),
    "edited cells": ("abcdef\r\x1b[P\x1b[C\x1b[2@\x1b[3C\x1b[X", "b  c ef"),
}


@pytest.mark.parametrize(("size", "cases"), [(None, PIPED), (SMALL, ON_A_TERMINAL)], ids=["pipe", "terminal"])
@pytest.mark.parametrize("step", [1, 2, 3, 1000])
def test_output_is_as_a_terminal_shows_it(size, cases, step):
    assert {name: shown(printed, size, step) for name, (printed, _) in cases.items()} == {
        name: seen for name, (_, seen) in cases.items()
    }


@pytest.mark.parametrize("size", [None, SMALL])
def test_plain_text_survives_redraws_around_it(size):
    chance = random.Random(1)
    pieces = ["word", " ", "\t", "\n", "\n", "世", "e\u0301", "\u200b", "x" * 300]
    for count in (10, 100, 1000):
        text = "".join(chance.choices(pieces, k=count)) + "\n"
        printed = f"1%\r\x1b[K{text}2%\r\x1b[Kend".replace("\n", "\r\n")
        assert shown(printed, size, chance.randint(1, 5000)) == f"{text}end"


async def test_the_model_is_told_when_data_overwrote_itself_but_not_of_a_progress_bar(bench):
    for data in ("name,age\rann,31\rbob,14\r", "first line\r <-\n", "a = 'one\rtwo'"):
        bench.file("data", data)
        assert "cat -v" in (await bench.sh("cat data"))["note"], data
    bench.file("data", "1%\r100%\nworking\r       \rok\nworking\rok\x1b[K\na\r\nwait |\b/\b-\n")
    assert "note" not in await bench.sh("cat data")


def test_a_few_bytes_cannot_ask_for_much_text():
    assert len(shown("世\x1b[9999b")) < 200


def test_a_redraw_works_after_a_flood_and_memory_stays_small():
    printout, flood = Printout(Renderer()), b"line\n" * 13_000
    tracemalloc.start()
    for data in [flood] * 100 + [b"x" * 65_000] * 100 + [b"\nwait\n\x1b[A\x1b[Kdone\n"]:
        printout.feed(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    whole = printout.whole()
    assert whole.end(8) == "…xx\ndone\n" and whole.length == 13_000_006 and peak < 3_000_000


def test_any_bytes_render_without_an_error():
    chance = random.Random(2)
    letters = [f"\x1b[{n}{letter}" for n in ("", "2", "3;2", "999") for letter in "ABCDEFGHJKLMPSTX@bdrsu"]
    pieces = [*letters, *"ab世\u0301\t\n\r\b\x1b" * 5, "\x1b[?1049h", "\x1b[?1049l", "\x1bM", "\x1bc"]
    for _ in range(100):
        text = shown("".join(chance.choices(pieces, k=100)), SMALL, chance.randint(1, 50))
        assert not set(text) & set("\x1b\r\b")


def test_each_look_shows_what_is_new_or_redrawn():
    printout, looks = Printout(Renderer(SMALL)), []
    for data in (
        "a\r\nget 1 ",
        "\rget 2 ",
        "",
        "ok\r\n1\r\n2\r\n3\r\n4\r\n\r",
        "\x1b[?1049hx\r\ny",
        "\bz",
        "\x1b[?1049l",
    ):
        printout.feed(data.encode())
        looks.append(printout.take().render(100))
    assert looks == ["a\nget 1 ", "get 2 ", "", "ok\n1\n2\n3\n4\n", "x\ny\n", "x\nz\n", ""]
