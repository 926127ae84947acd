import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from turnkeeper.features.channels.splitting import split, utf16_length


def blocks(markdown):
    return [(token.info, token.content) for token in MarkdownIt().parse(markdown) if token.type == "fence"]


def test_a_short_text_is_one_part_as_it_is():
    assert split("**Hi**\n\n    code", 100, len) == ["**Hi**\n\n    code"]


def test_a_cut_falls_between_paragraphs_before_lines_and_words():
    assert split("One two.\nThree four.\n\nFive\nsix seven.", 30, len) == ["One two.\nThree four.", "Five\nsix seven."]


def test_a_code_block_is_closed_and_opened_again_with_its_language():
    lines = [f"    print({n})" for n in range(40)]
    parts = split("Run:\n\n````python\n" + "\n".join([*lines, "```"]) + "\n````\n\nDone.", 120, len)
    found = [block for part in parts for block in blocks(part)]
    assert {language for language, _ in found} == {"python"} and parts[-1].endswith("Done.")
    assert "".join(code for _, code in found).splitlines() == [*lines, "```"]


pieces = st.sampled_from(
    ["word", "😀", "&", " ", "\n", "\n\n", "\n```\n", "\n```py\n", "\n~~~\n", "x" * 90, "**", ". "]
)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(st.lists(pieces, max_size=80).map("".join), st.integers(30, 120))
def test_every_part_fits_and_no_text_is_lost_or_repeated(markdown, limit):
    def measure(part):
        return utf16_length(part.replace("&", "&amp;"))

    def content(text):
        return re.sub(r"[\s`~py]", "", text)

    parts = split(markdown, limit, measure)
    assert all(part.strip() and measure(part) <= limit for part in parts)
    assert content("".join(parts)) == content(markdown)
