"""What the model and people are shown of a `patch`, a `write_file` and a numbered read."""

import json
import re

import pytest

from turnkeeper.tools.protocol import ToolError

KEY = "first-half-of-it\nsecond-half-of-it"


def edits(*pairs):
    return [{"old_string": old, "new_string": new} for old, new in pairs]


async def test_a_patch_shows_its_lines_and_says_if_the_match_was_loose(bench):
    bench.file("src/a", "one\n\t“two”\n")
    output = await bench.call("patch", path="src/a", old_string='  "two"', new_string='  "2"', mode="replace")
    hunk = "@@ -1,2 +1,2 @@\n one\n-\t“two”\n+\t“2”"
    assert output.diff == f"--- a/src/a\n+++ b/src/a\n{hunk}\n" and output.text.endswith(hunk)
    assert "line 2 was not exact: it differs in indentation and look-alike characters" in output.text
    assert "not exact" not in await bench.text("patch", path="src/a", old_string="one", new_string="1")


async def test_a_write_has_a_diff_for_people_only(bench):
    output = await bench.call("write_file", path="a", content="one")
    assert output.text == "Wrote 3 bytes to a."
    assert output.diff == "--- /dev/null\n+++ b/a\n@@ -0,0 +1,1 @@\n+one\n\\ No newline at end of file\n"
    assert (await bench.call("write_file", path="a", content="one")).diff == ""


async def test_an_exact_match_says_what_the_model_may_not_expect(bench):
    bench.file("a", "if a:\n        b = 'x'\nc = ‘x’\n")
    assert "Check the nesting" in await bench.text("patch", path="a", old_string="b =", new_string="d\nb =")
    text = await bench.text("patch", path="a", old_string="'x'", new_string="'y'", replace_all=True)
    assert "left alone, at line 4" in text


async def test_several_edits_are_approved_together_and_made_all_or_none(bench):
    path = bench.file("a", "one\ntwo\ntwo\n")
    with pytest.raises(ToolError, match=r"Edit 2 of 2 failed, so no edit was made.*2 places"):
        await bench.call("patch", path="a", edits=edits(("one", "1"), ("two", "2")))
    assert path.read_text() == "one\ntwo\ntwo\n"
    every = {"old_string": "two", "new_string": "2", "replace_all": True}
    prepared = bench.prepare("patch", path="a", edits=json.dumps([*edits(("one", "1"), ("1", "I")), every]))
    assert prepared.show().endswith("-one\n-two\n-two\n+I\n+2\n+2")
    assert (await prepared.run()).text.startswith("Replaced 4 matches") and path.read_text() == "I\n2\n2\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"old_string": "a"}, "and new_string"),
        ({"old_string": "a", "new_string": None}, "and new_string"),
        ({"edits": []}, "Give old_string"),
        ({"edits": edits(("a", "b")), "replace_all": True}, "into each edit"),
        ({"edits": edits(("a", "b")), "old_string": "c", "new_string": "d"}, "into each edit"),
        ({"edits": [{"old_string": "a", "new_string": "b", "path": "other"}]}, "unknown field `path`"),
        ({"edits": edits(("a", "b"), ("", "c"))}, "Edit 2 of 2.*empty"),
        ({"edits": edits(("a", "b")) * 101}, "1 to 100 edits"),
        ({"mode": "patch"}, "at `mode`"),
    ],
)
async def test_no_argument_of_a_patch_is_ignored(bench, arguments, complaint):
    bench.file("a", "a")
    with pytest.raises(ToolError, match=complaint):
        await bench.call("patch", path="a", **arguments)


async def test_a_result_is_bounded_and_shows_the_change_however_large_the_file(bench):
    bench.file("a", "first\n" + "same\n" * 20_000 + "x" * 9000 + "debug=0" + "y" * 9000 + "\n")
    text = await bench.text("patch", path="a", edits=edits(("first", "1st"), ("debug=0", "debug=1")))
    assert len(text) < 1000 and "+1st" in text and re.search(r"@@ -19999,4 (?s:.*)\+…x+debug=1y+…", text)
    output = await bench.call("patch", path="a", cap=1000, old_string="same", new_string="other", replace_all=True)
    assert len(output.text) < 1000 and len(output.diff) < 20_000 and "20000 lines added" in output.text


async def test_no_result_shows_a_secret(bench):
    bench.scanner.add(KEY)
    bench.file("a", f"{KEY}\nDB_PASSWORD=half-open\nport = 80\n")
    output = await bench.call("patch", path="a", old_string="80", new_string="81")
    with pytest.raises(ToolError, match="may hold a secret") as miss:
        await bench.call("patch", path="a", old_string="second-hulf-of-it\nDB_PASSWORD=\nport = 81", new_string="x")
    for text in (output.text, output.diff, str(miss.value)):
        assert "half" not in text and "port = 81" in text
    assert "of-it" not in await bench.text("read_file", path="a", line_numbers=True)


@pytest.mark.parametrize(
    ("name", "before", "after", "error"),
    [
        ("a.py", "x = 1\n", "x = 1\nif x:\ny = f'{x}'\n", "Python syntax error at line 3"),
        ("a.json", '{"a": 1}', '{"a": 1,}', "JSON syntax error at line 1"),
        ("a.json", '{"a": 1}', '{"a": 1} // one', "JSON syntax error"),
        ("a.json", '// c\n{"a": 1,}', '// c\n{"a": 1\n"b": 2}', "JSONC syntax error at line 3"),
        ("a.toml", "a = 1\n", "a = 1\nb = \n", "TOML syntax error at line 2"),
        ("a.yml", "a: !Ref b\n---\nc: 1\n", "a: !Ref b\n---\nc: 1\n d: 2\n", "YAML syntax error at line 4"),
        ("long.yml", "a: 1\n", f"# {'x' * 5000}\na: [1\n", "YAML syntax error at line 3"),
        ("a.py", "x = 1\n", 'print("\\t".join(x)\n', "Python syntax error at line 1"),
        ("settings.json", "{}", '{"a": "{% b %}",}', "JSON syntax error"),
        ("a.py", "x = 1\n", 'x = "a", t"{b}"\n', None),
        ("a.py", "print 1\n", "print 2\n", None),
        ("a.py", "x = 1\n", "def first[T](x: T): ...\n", None),
        ("a.py", "x = 1\n", 'x = f"{a["b"]}"\n', None),
        ("tsconfig.json", '{"a": 1}', '{"a": "//", /* c */}', None),
        ("a.json", "[]", "[" * 2000 + "]" * 2000, None),
        ("a.yaml", "a: 1\n", "a: !!python/object:os.system [x]\n---\nb:\t&b !vault c\t\n", None),
        ("a.yaml", "a: 1\n", "{{- if .Values.a }}\na: 1\n{{- end }}\n", None),
        ("a.txt", "{}", "{", None),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_only_a_syntax_error_that_the_edit_brought_is_reported(bench, name, before, after, error):
    path = bench.file(name, before)
    text = await bench.text("patch", path=name, old_string=before, new_string=after)
    assert (error in text if error else "syntax error" not in text) and path.read_text() == after


async def test_a_write_reports_a_syntax_error_too(bench):
    assert "JSON syntax error at line 2" in await bench.text("write_file", path="new.json", content='{\n"a" 1}')
    assert "error" not in await bench.text("write_file", path="other.json", content='// note\n{"a": 1}')


@pytest.mark.parametrize("cap", [600, 50_000])
async def test_a_numbered_read_pages_through_the_whole_file(bench, cap):
    lines = [f"é{n}\x0c" * (n % 3) for n in range(1, 300)]
    bench.file("a", "\r\n".join(lines) + "\r\n")
    pages, offset = [], 1
    while offset:
        page = await bench.text("read_file", path="a", cap=cap, offset=offset, limit=120, line_numbers=True)
        note = re.search(r"\[Lines .* offset=(\d+)\.\]$", page)
        assert len(page.encode()) <= cap
        pages.append(page[: note.start()] if note else page)
        offset = note and int(note[1])
    assert "".join(pages) == "".join(f"{number}|{line}\n" for number, line in enumerate(lines, 1))
