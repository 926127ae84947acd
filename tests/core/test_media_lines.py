import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnkeeper.core import media_lines


@pytest.mark.parametrize(
    ("text", "rest", "paths"),
    [
        ("Here.\nMEDIA:/w/c.png", "Here.\n", ["/w/c.png"]),
        ("MEDIA: /w/my chart.v2 final.png\r\nBye.", "Bye.", ["/w/my chart.v2 final.png"]),
        ("- **MEDIA:** `/w/a.pdf`\n`MEDIA:~/b`\n", "", ["/w/a.pdf", "~/b"]),
        ("[[audio_as_voice]]\nMEDIA:out/a.ogg", "", ["out/a.ogg"]),
        ('MEDIA:"Q3 report.pdf"\nMEDIA:R&D (1).pdf', "", ["Q3 report.pdf", "R&D (1).pdf"]),
        ("MEDIA:रिपोर्ट.pdf\nMEDIA:.cache/a.png", "", ["रिपोर्ट.pdf", ".cache/a.png"]),
        ('["Dune"](/x) is it.\nMEDIA:/w/c.png', '["Dune"](/x) is it.\n', ["/w/c.png"]),
        ("It is MEDIA:/w/a.png, as asked.", "It is , as asked.", ["/w/a.png"]),
        ("MEDIA:/w/a.png is the chart", " is the chart", ["/w/a.png"]),
        ("MEDIA:/w/a.png, /w/b.png", ", /w/b.png", ["/w/a.png"]),
        ('MEDIA:/w/a.png MEDIA:"/w/b c.png"', "", ["/w/a.png", "/w/b c.png"]),
    ],
)
def test_a_tag_names_a_file(text, rest, paths):
    assert (media_lines.removed(text), media_lines.paths(text)) == (rest, paths)


@pytest.mark.parametrize(
    "text",
    [
        "MEDIA: Reuters reports it.",
        "MEDIA: bbc.com",
        "MEDIA:https://example.org/a.png",
        "Write `MEDIA:/path/a.png` to send a file.",
        "```\nMEDIA:/w/a.png\n```",
        "> MEDIA:/w/a.png",
        "**MEDIA:** press@acme.example",
        "- MEDIA: /r/python and /r/rust",
        '{"tip": "write MEDIA:/tmp/a.png to send"}',
        "MULTIMEDIA:/w/a.png",
    ],
)
def test_other_text_stays(text):
    assert (media_lines.removed(text), media_lines.paths(text)) == (text, [])


PIECES = ["MEDIA:", "/a", ".png", " ", "\n", "`", "```", "- ", "**", "ME", "x", '"', "[[as_document]]", ">", "\r", "{"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_a_stream_shows_the_same_text(text):
    reading = media_lines.Reading()
    assert "".join(map(reading.add, text)) + reading.end() == media_lines.removed(text)
    assert list(dict.fromkeys(reading.paths)) == media_lines.paths(text)
