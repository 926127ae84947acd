import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turnkeeper.features.channels.adapters.markup import SLACK, TELEGRAM, render


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("# Title\n3. a\n4. b\n   - c", "<b>Title</b>\n\n3. a\n4. b\n  • c"),
        ("| a | long |\n|-|-|\n| <b> | c |", "<pre>a   | long\n&lt;b&gt; | c</pre>"),
        ("> a\n> > b", "<blockquote>a\n\nb</blockquote>"),
        ('```py" x\n1 < 2\n```', '<pre><code class="language-py">1 &lt; 2</code></pre>'),
        ("[1]: https://example.org", "[1]: https://example.org"),
        ("[a](javascript:b)", "[a](javascript:b)"),
        ("#", "#"),
        ("**r**2 times pi**", "<b>r**2 times pi</b>"),
        ("1)**Area** is dx**2 + dy**2, *or 2*3*", "1)<b>Area</b> is dx**2 + dy**2, <i>or 2*3</i>"),
        ("**GPU**(칩), **5**km, 用Python**3**版", "<b>GPU</b>(칩), <b>5</b>km, 用Python<b>3</b>版"),
        ("**x**: x**2 + y**2 is **2*3*4**", "<b>x</b>: x**2 + y**2 is <b>2*3*4</b>"),
        ("2*3*4 in __init__.py, *not* **2**", "2*3*4 in __init__.py, <i>not</i> <b>2</b>"),
    ],
)
def test_what_telegram_lacks_becomes_text(markdown, expected):
    assert render(markdown, TELEGRAM) == expected


PIECES = st.sampled_from([*"*_`~>#|-\n <>&[]()!@a", "```", "\n\n", "https://e.org", "<!here>", "<b>", "1. "])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(PIECES, max_size=40).map("".join))
def test_any_text_gives_balanced_tags_and_no_mention(markdown):
    open_tags = []
    for closes, tag in re.findall(r"<(/?)(\w*)", render(markdown, TELEGRAM)):
        assert tag in ("b", "i", "s", "a", "code", "pre", "blockquote")
        if closes:
            assert open_tags.pop() == tag
        else:
            open_tags.append(tag)
    assert open_tags == [] and not re.search("<(?!https://)", render(markdown, SLACK))
