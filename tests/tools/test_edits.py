"""How an edit finds its place, and what it leaves of the file's own style."""

import ast
import random
import textwrap
import unicodedata

import pytest

from turnkeeper.tools.comparing import differences
from turnkeeper.tools.files.definitions import Edit
from turnkeeper.tools.files.edits import edited
from turnkeeper.tools.protocol import ToolError

NFD = unicodedata.normalize("NFD", "café 한글")
LOOSE = {
    "tabs": ("if a:\n\tb()\n", "if a:\n    b()", "if a:\n    if c:\n        b()", "if a:\n\tif c:\n\t\tb()\n"),
    "a first block": ("A:\n\tb\nc \nd\n", "c\nd", "c:\n    e\nd", "A:\n\tb\nc: \n\te\nd\n"),
    "begun at the text, and the next method": (
        "class A:\n    def f():\n        return “a”\n",
        'return "a"',
        'return "a"\n\n    def g():\n        return 2',
        "class A:\n    def f():\n        return “a”\n\n    def g():\n        return 2\n",
    ),
    "begun at the text, and the next key": (
        "ci:\n  a:\n    run: |\n      echo it’s\n",
        "echo it's",
        "echo it's\n  b:\n    run: make",
        "ci:\n  a:\n    run: |\n      echo it’s\n  b:\n    run: make\n",
    ),
    "tabs typed": ("if a:\n  b()\n", "\tb()", "\tif c:\n\t\tb()", "if a:\n  if c:\n    b()\n"),
    "at the margin": (
        "A:\n    if a:\n        b\n",
        "if a:\n    b",
        "if a:\n    b\nc",
        "A:\n    if a:\n        b\n    c\n",
    ),
    "too deep": ("if a:\n  b\n", "    if a:\n      b\n", "    if a:\n      b\n    c\n", "if a:\n  b\nc\n"),
    "shifted and wider": ("A:\n\tif a:\n\t\tb\n", "if a:\n    b", "if a:\n    b\nc", "A:\n\tif a:\n\t\tb\n\tc\n"),
    "begun after the tab": (
        "A:\n\tif a:\n\t\tb\n",
        "if a:\n        b",
        "if a:\n        b\n    c",
        "A:\n\tif a:\n\t\tb\n\tc\n",
    ),
    "begun in a line": (
        "\tx = f(\n\t\ta)\n",
        "f(\n        a)",
        "g(\n        a,\n        b)",
        "\tx = g(\n\t\ta,\n\t\tb)\n",
    ),
    "one line, depth known": ("A:\n    p(“a”)\n", 'p("a")', 'p("a")\n    q()', "A:\n    p(“a”)\n    q()\n"),
    "one line, at the margin": ("A:\n    p(“a”)\n", 'p("a")', 'if b:\n    p("a")', "A:\n    if b:\n        p(“a”)\n"),
    "out to the margin": ("A:\n\tB:\n\t\tc\n", "        c", "        c\n\nD:\n    e", "A:\n\tB:\n\t\tc\n\nD:\n\te\n"),
    "a list in YAML": (
        "a:\n    - b: 1\n",
        "a:\n  - b: 1",
        "a:\n  - b: 1\n    c:\n      d: 2",
        "a:\n    - b: 1\n      c:\n          d: 2\n",
    ),
    "lined up": ("A:\n\tb\n", "A:\n    b", "A:\n    foo(1,\n        2)", "A:\n\tfoo(1,\n\t    2)\n"),
    "a deep continuation": ("\tf(a,\n\t\t\t\tb)\n", "  f(a,\n        b)", "  if c:\n    f(a)", "\tif c:\n\t\tf(a)\n"),
    "two lines joined": ("a(“b”,\n\tc)\n", '"b",\nc', '"b", c', "a(“b”, c)\n"),
    "begun in a continuation": ("\t\t\t b)\n\tc\n", f"{' ' * 13}b)\n    c", f"{' ' * 13}b)\n    d", "\t\t\t b)\n\td\n"),
    "a block comment": ("{\n\tb\n}", "{\n    b", "{\n    /*\n     */\n    b", "{\n\t/*\n\t */\n\tb\n}"),
    "trailing space": ("a  \n \nb\t\nc\n", "a\n\nb\nc", "z\n\nb\nb2\nc", "z  \n \nb\t\nb2\nc\n"),
    "trailing space typed": ("a\nb\n", "a \nb ", "a \nc ", "a\nc\n"),
    "trailing space removed": ("a   \nb\n", "a \nb", "a\nb", "a\nb\n"),
    "quotes": ("We’re “late” – ok…\n", 'We\'re "late" - ok...', 'We\'re "early" - no...', "We’re “early” – no…\n"),
    "quotes typed": ("say('a', 1)\n", "say(‘a’, 1)", "say(‘a’, 2)", "say('a', 2)\n"),
    "spaces": ("at 5\xa0km to\u200bday or not", "5 km today or", "6 km today and", "at 6\xa0km to\u200bday and not"),
    "accents": (f"1 {NFD} 2", "1 café 한글 2", "3 café 한글 4", f"3 {NFD} 4"),
    "accents typed": ("1 café 한글 2", f"1 {NFD} 2", f"3 {NFD} 4", "3 café 한글 4"),
    "mixed line ends": ("a \r\nb\nc\r\nd\r\n", "a\nb\nc", "x\nb\nn\ny", "x \r\nb\nn\r\ny\r\nd\r\n"),
    "no final newline": ("a\nb", "b\n", "b\nc\n", "a\nb\nc"),
    "the last line removed": ("a\nb", "b\n", "", "a"),
    "a line removed": ("a \n\tb\n\tc\n", "    b\n", "", "a \n\tc\n"),
    "a line removed with the newline before": ("a \n\tb\n\tc\n", "\n    b", "", "a \n\tc\n"),
    "a byte order mark": ("\ufeffa \nb\n", "a\nb", "z\na\nb", "\ufeffz\na \nb\n"),
    "not part of a word": ("\tx = 10\n\tmax = 1\n\tx = 1\n", "  x = 1", "  x = 2", "\tx = 10\n\tmax = 1\n\tx = 2\n"),
    "found inside the indentation": ("a:\n  b:\n    c: 1\n", "  c: 1", "  c: 1\n  d:", "a:\n  b:\n    c: 1\n    d:\n"),
    "a block inside the indentation": ("A:\n\tB:\n\t\tc\n", "\tc", "\tif d:\n\t\tc", "A:\n\tB:\n\t\tif d:\n\t\t\tc\n"),
    "inside, but the depth is known": ("A:\n    b\n", "  b", "  b\n    c", "A:\n    b\n    c\n"),
    "inside, and wider": (
        "A:\n  B:\n    C:\n      d\n",
        "    d",
        "    E:\n        f\n    d",
        "A:\n  B:\n    C:\n      E:\n        f\n      d\n",
    ),
    "removed from inside": ("A:\n  B:\n    c\n  d\n", "  c\n", "", "A:\n  B:\n  d\n"),
    "removed after the indentation": ("A:\n  b\n  c\nd\n", "b\n  c\n", "", "A:\nd\n"),
    "no depth is claimed": ("A:\n  b\n", "b", "b\n\nC:\n  d", "A:\n  b\n\nC:\n  d\n"),
    "no depth, but a block": ("A:\n  B:\n    if c:\n", "if c:", "if c:\n  d", "A:\n  B:\n    if c:\n      d\n"),
    "a comment after the colon": ("A:\n    b: # c\n", "  b: # c", "  b: # c\n    d", "A:\n    b: # c\n        d\n"),
    "a key in a list": ("a:\n    - b:\n", "  - b:", "  - b:\n      c: 1", "a:\n    - b:\n          c: 1\n"),
    "no depth, and the end of a switch": ("\t\tcase 1:\n", "case 1:", "case 1:\n\t}", "\t\tcase 1:\n\t}\n"),
    "a block scalar": ("a:\n  b:\n    c: |\n", "  c: |", "  c: |\n    d", "a:\n  b:\n    c: |\n      d\n"),
    "a list item": ("a:\n  b:\n    - c: 1\n", "  - c: 1", "  - c: 1\n    d: 2", "a:\n  b:\n    - c: 1\n      d: 2\n"),
    "a closing brace": ("f {\n\tg(“a”)\n", 'g("a")', 'g("a")\n}\nh {\n\ti', "f {\n\tg(“a”)\n}\nh {\n\ti\n"),
    "a scalar with a tag": (
        "a:\n    b: !Sub |\n",
        "  b: !Sub |",
        "  b: !Sub |\n    c",
        "a:\n    b: !Sub |\n        c\n",
    ),
    "a scalar with a width": ("a:\n  b:\n    - |2\n", "- |2", "- |2\n  c", "a:\n  b:\n    - |2\n      c\n"),
    "an anchor": ("a:\n  b:\n    c: &x\n", "  c: &x", "  c: &x\n    d: 1", "a:\n  b:\n    c: &x\n      d: 1\n"),
    "exact wins": ('“a”\n"a"\n', '"a"', '"b"', '“a”\n"b"\n'),
}


@pytest.mark.parametrize(("text", "old", "new", "expected"), LOOSE.values(), ids=LOOSE)
def test_a_loose_match_keeps_the_files_style(text, old, new, expected):
    assert edited("a.py", text, [Edit(old, new)]) == expected
    if not new.startswith("if "):  # Elsewhere such a line may be a key without a value.
        assert edited("a.yaml", text, [Edit(old, new)]) == expected


REFUSED = {
    "two places": ("\ta\n\tb\nc\n  a\n  b\n", "a\nb", "z", "2 places, at lines 1, 4"),
    "two exact places": ("a\nb\na\n", "a", "z", "2 places, at lines 1, 3"),
    "flattened": ("if a:\n    b\nc\n", "if a:\n  b\n  c", "if a:\n  b\n  d", r"lines 1-3.*nested differently.*\n1\|if"),
    "too nested": ("a:\nb: 1\n", "a:\n  b: 1", "a:\n  b: 2", "nested differently"),
    "out too far": ("A:\n    B:\n        c\nd\n", "        c\n    d", "        c\n    e", "nested differently"),
    "left of the margin": ("a\nb\n", "    a\n    b", "    a\nc", "not certain"),
    "either depth": ("A:\n\tB:\n\t\tc\n", "    c", "    c\nd", "not certain"),
    "either margin": ("A:\n  if a: \n    b\n", "if a:\n    b", "if a:\n    b\nc", "not certain"),
    "between two depths": ("A:\n  b\n", "A:\n    b", "A:\n  c:\n    b", "not certain"),
    "tabs and spaces": ("A:\n  b\n", "\tb", "    c", "mixes tabs"),
    "similar": ("total = price * 2\n", "total = price * 3", "x", r"line 1:\n1\|total = price \* 2\n"),
    "inner space": ("a =\t1 + b\n", "a = 1 + b", "x", r"a·=\\t1.*\n.*a·=·1"),
    "alphabet": ("first\nport = 80\n", "pоrt = 80", "x", "(?s)Line 2 differs.*LATIN SMALL LETTER O and .*CYRILLIC"),
    "control": ("one\x0ctwo three\n", "onetwo three", "x", r"one\\x0ctwo"),
    "a line left out": ("one\ntwo\n\nthree\n", "one\ntwo\nthree", "x", "(?s)lines 1-4.*lacks line 3, which is blank"),
    "a line too many": ("one\ntwo\nthree\n", "one\nmore\ntwo", "x", "lacks this line of old_string: `more`"),
    "half a letter": ("“a” cafe\u0301", '"a" cafe', "x", "not in the file"),
    "numbered": ("one\n  two\n", "1|one\n2|  two", "1|one", "line numbers"),
    "numbered by cat": ("one\n  two\n", "     2\t  two", "x", "line numbers"),
    "applied": ("a\nlimit = 20\n", "limit = 10", "limit = 20", "already at line 2"),
    "inserted before": ("\tone\n\ttwo\n", "    one", "\tone\n\ttwo", "already at line 1"),
    "indented before": ("A:\n    b\n    c\n", "A:\n  b\n  c", "A:\n    b\n    c", "already at line 1"),
    "a mask": ("key = 1\n", "key = [secret hidden]", "x", "stands for a secret"),
    "unlike anything": ("one\n", "quite different", "x", "Nothing in it is similar"),
    "only space": ("a\n\tb\n", "    ", "x", "not in the file"),
}


@pytest.mark.parametrize(("text", "old", "new", "complaint"), REFUSED.values(), ids=REFUSED)
def test_an_edit_that_is_not_certain_is_refused_with_the_reason(text, old, new, complaint):
    with pytest.raises(ToolError, match=complaint):
        edited("a.py", text, [Edit(old, new)])


def test_replace_all_fits_each_loose_match_to_its_own_place():
    edit = Edit("if a:\n    b", "if a:\n    b\n    c", replace_all=True)
    assert edited("a.py", "\tif a:\n\t\tb\nif a:\n  b\n", [edit]) == "\tif a:\n\t\tb\n\t\tc\nif a:\n  b\n  c\n"


def test_a_miss_in_a_large_file_finds_the_nearest_place():
    text = "".join(f"def step_{n}(value):\n    return value + {n}\n" for n in range(20_000))
    with pytest.raises(ToolError, match=r"(?s)lines 30001-30002.*file: +return value \+ 15000"):
        edited("a.py", text, [Edit("def step_15000(value):\n    return value - 15000", "pass")])
    with pytest.raises(ToolError, match=r"1\|….{0,150}step_15000.{0,200}…\n"):
        edited("a.py", text.replace("\n", ";"), [Edit("def step_15000(valve)", "pass")])


def program(rng, depth=0):
    """Lines of Python, each with its depth, and with a name of its own."""
    for _ in range(rng.randint(1, 3)):
        name = f"n{rng.getrandbits(40)}"
        if depth < 4 and rng.random() < 0.5:
            yield depth, f"if {name}:"
            yield from program(rng, depth + 1)
        else:
            yield depth, f"{name} = 'it - is'"


def written(lines, step, shift=0):
    return "".join(f"{step * (depth + shift)}{line}\n" for depth, line in lines)


def test_a_loose_edit_gives_the_nesting_that_was_meant_and_changes_no_other_byte():
    rng, made = random.Random(7), 0
    for _ in range(400):
        lines, (ours, theirs) = list(program(rng)), rng.choices(["\t", "  ", "    "], k=2)
        start = rng.randrange(len(lines))
        old = lines[start : start + rng.randint(2, 5)]
        at = rng.randrange(len(old))
        added = list(program(rng, old[at][0]))
        new, shift = old[:at] + added + old[at:], rng.randint(-min(depth for depth, _ in old), 1)
        newline = rng.choice(["\n", "\r\n"])
        styled = [(depth, line.replace("-", rng.choice("-–")) + rng.choice(["", " "])) for depth, line in lines]
        text, typed = written(styled, ours), written(old, theirs, shift)
        if typed in text or len(old) == 1:
            continue
        try:
            result = edited("a.py", text.replace("\n", newline), [Edit(typed, written(new, theirs, shift))])
        except ToolError:
            continue
        made, cut = made + 1, start + at
        head, tail = (written(part, ours).replace("\n", newline) for part in (styled[:cut], styled[cut:]))
        assert result.startswith(head) and result.endswith(tail)
        meant = written(styled[:cut] + added + styled[cut:], ours)
        assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(meant))
        if typed != written(old, ours):  # Where the indentation is the same, new blocks stay as they were typed.
            assert result == meant.replace("\n", newline) or not any(depth for depth, _ in old)
    assert made > 200


@pytest.mark.parametrize("length", [30, 5000])
def test_the_differences_turn_one_sequence_into_the_other(length):
    rng = random.Random(length)
    for kinds in (2, 10, 10_000):
        old = [rng.randrange(kinds) for _ in range(length)]
        new = [item for one in old for item in rng.choices([[one], [], [one, -1]], [60, 1, 1])[0]]
        rebuilt = old.copy()
        for start, end, new_start, new_end in reversed(list(differences(old, new))):
            rebuilt[start:end] = new[new_start:new_end]
        assert rebuilt == new


@pytest.mark.parametrize("new", ["'a':\n  b:", "'a':\n    b: 1\nc:", "- 'a':1\n  b: 2"])
def test_lines_after_one_without_its_indentation_are_refused_if_two_depths_fit(new):
    with pytest.raises(ToolError, match="not certain"):
        edited("ci.yml", "on:\n  ‘a’:\n", [Edit("'a':", new)])


def test_a_line_that_may_be_in_a_key_or_further_out_is_refused_even_after_an_exact_match():
    with pytest.raises(ToolError, match="not certain"):
        edited("ci.yml", "a:\n  b:\n    env:\n", [Edit("env:", "env:\n  c: 1")])


@pytest.mark.parametrize(
    "key", ["env: # none", "env: &shared", "- env:", "my env:", '"a b":', "- for each:", "else:", "if missing: &a"]
)
def test_a_key_needs_no_block_whatever_stands_beside_it(key):
    with pytest.raises(ToolError, match="not certain"):
        edited("ci.yml", f"a:\n  b:\n    {key}\n", [Edit(key, f"{key}\n  c: 1")])


def test_a_key_that_is_matched_loosely_is_as_uncertain():
    with pytest.raises(ToolError, match="not certain"):
        edited("ci.yml", "a:\n  b:\n    it’s:\n", [Edit("it's:", "it's:\n  c: 1")])


@pytest.mark.parametrize(("path", "start"), [("a.py", ""), ("run", "#!/usr/bin/env python3\n")])
def test_in_python_a_colon_needs_its_block(path, start):
    text = f"{start}def f():\n  if a:\n    else:\n"
    assert edited(path, text, [Edit("else:", "else:\n  c")]) == f"{text}      c\n"


@pytest.mark.parametrize("indent", ["    ", "        "])
@pytest.mark.parametrize(
    ("path", "new"),
    [
        ("a.py", "x = g(\n    1,\n)\nlog(x)"),
        ("a.py", "if g(\n    1,\n):\n    x = 1"),
        ("a.py", "if s == 'it\\'s':  # don't\n    x = 1"),
        ("a.js", "if (b) {\n    x = 1\n} else {\n    f([\n        2,\n    ])\n}"),
        ("a.py", "x = g(\n    '1) a',\n)\nlog(x)"),
        ("a.py", "def g():\n    pass\n\nx = 1"),
        ("a.py", "if a:  #why\n    x = 1"),
        ("a.css", "#main {\n    x = 1\n}"),
    ],
)
def test_a_statement_that_is_wrapped_from_the_margin_stays_in_its_block(path, new, indent):
    above = "A:\n    B:\n"[: 3 if indent == "    " else None]
    assert edited(path, f"{above}{indent}x = 1\n", [Edit("x = 1", new)]) == above + textwrap.indent(new, indent) + "\n"


@pytest.mark.parametrize(
    "new",
    [
        "x = g(\n    1,\n)\n\n\ndef h():\n    pass",
        "if a:\n    b\n\nclass B: ...",
        "x = g(\n    1,\n)\ndef h():\n    pass",
        "if a:\n    b\nx = 1\n\ndef h(): ...",
        "if a:\n    b = '''\n    c\nd\n    '''",
        "if a:\n    b = '''\ntext\n'''",
    ],
)
def test_a_wrapped_statement_is_refused_if_a_later_line_may_belong_at_the_margin(new):
    with pytest.raises(ToolError, match="not certain"):
        edited("a.py", "def f():\n    x = 1\n", [Edit("x = 1", new)])


def test_the_next_key_is_not_nested_in_one_that_has_a_comment():
    with pytest.raises(ToolError, match="not certain"):
        edited("ci.yml", "on:\n  push: # it’s all\n", [Edit("push: # it's all", "push: # it's all\n  pull_request:")])


@pytest.mark.parametrize(
    "new",
    [
        "x = [\n    1,\n]\n\n    def g():\n        pass",
        'x = f(\n    """\ntext\n"""\n)',
        "# Or:\n    y = 2",
        "#old:\n    y = 2",
        "## Or:\n    y = 2",
        "x = f(\n    1)\n]",
        'x = "a: # b"\n    y = 2',
        "| x | - |\n  - c",
    ],
)
def test_an_exact_match_is_replaced_as_typed_unless_its_first_line_needs_indented_lines(new):
    text = "class A:\n    def f():\n        x = 1\n"
    assert edited("a.py", text, [Edit("x = 1", new)]) == text.replace("x = 1", new)
