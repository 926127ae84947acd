"""With little room for a result, each tool fits it by itself, and says truly what it left out."""

import json
import re

import pytest

CAP = 2000


@pytest.mark.parametrize(
    "text", ["".join(f"line {n}\n" for n in range(900)), "first\n" + "é界x" * 3000 + "\nlast\n"], ids=["many", "long"]
)
async def test_following_the_notes_skips_nothing(bench, text):
    bench.file("a", text)
    read, place = "", {"offset": 1}
    while place:
        page = await bench.text("read_file", path="a", cap=CAP, **place)
        assert len(page.encode()) <= CAP
        body, note = re.fullmatch(r"(?s)…?(.*?)(…\n\[Line .*|\[Lines .*|)", page).groups()
        read += body
        place = {name: int(value) for name, value in reversed(re.findall(r"(offset|column)=(\d+)", note))}
    assert read == text


async def test_the_note_on_an_encoding_fits_too(bench):
    bench.file("a", ("Шлюз закрыт до утра\n" * 500).encode("cp1251"))
    for page in (
        await bench.text("read_file", path="a", cap=CAP),
        await bench.text("search_files", pattern=" ", cap=CAP),
    ):
        assert len(page.encode()) <= CAP and "not valid UTF-8" in page and "There " in page


async def test_a_search_counts_the_matches_that_it_shows(bench):
    bench.file("a", f"match {'x' * 200}\n" * 40)
    *found, note = (text := await bench.text("search_files", pattern="match", cap=CAP)).splitlines()
    assert len(text.encode()) <= CAP and note.startswith(f"[The first {len(found)} matches.")


async def test_a_commands_result_stays_json_with_both_ends(bench):
    job = (await bench.json("terminal", command="seq 9999", background=True))["session_id"]
    for text in (
        await bench.text("terminal", command="seq 9999", cap=CAP),
        await bench.text("process", action="wait", session_id=job, cap=CAP),
    ):
        assert len(text.encode()) <= CAP
        assert re.fullmatch(r"(?s)1\n2\n.* characters left out .*9999\n", json.loads(text)["output"])


async def test_a_list_of_processes_counts_those_that_do_not_fit(bench):
    for _ in range(8):
        await bench.call("terminal", command=f"sleep 60 # {'界' * 150}", background=True)
    listing = json.loads(text := await bench.text("process", action="list", cap=CAP))
    assert len(text.encode()) <= CAP and listing["note"].endswith(f" {8 - len(listing['processes'])}.")
