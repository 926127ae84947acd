"""A rule for markdown-it that keeps code in prose from being read as emphasis."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

_PRODUCT = r"(?<=[A-Za-z0-9)])\*(?=[A-Za-z0-9(])"
_POWER = r"(?<=[A-Za-z0-9)])(?<![A-Za-z]{2})\*\*(?=[A-Za-z0-9(])"  # After a whole word, it may begin bold text.
_CODE = re.compile(rf"{_PRODUCT}|{_POWER}|__[a-z][a-z0-9_]{{0,40}}__")


def literal_code(parser: MarkdownIt) -> None:
    """CommonMark would show `2*3*4` as 234, and `__init__.py` as init.py."""
    parser.inline.ruler.before("emphasis", "literal_code", _keep)


def _keep(state: StateInline, is_only_checking: bool) -> bool:
    if not (found := _CODE.match(state.src, state.pos, state.posMax)):
        return False
    if any(last.open and chr(last.marker) * last.length == found[0] for last in state.delimiters[-1:]):
        return False  # It closes emphasis, as in **LLM**s.
    if not is_only_checking:
        state.pending += found[0]
    state.pos = found.end()
    return True
