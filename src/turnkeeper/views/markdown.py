"""A rule for markdown-it that keeps code in prose from being read as emphasis."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

_CODE = re.compile(r"(?<=[A-Za-z0-9)])\*{1,2}(?=[A-Za-z0-9(])|__[a-z][a-z0-9_]{0,40}__")
_ENDS_BOLD = re.compile(r"[^*\n]{0,200}[^*\s]\*\*(?![A-Za-z0-9*])")


def literal_code(parser: MarkdownIt) -> None:
    """CommonMark would show `2*3*4` as 234, and `__init__.py` as init.py."""
    parser.inline.ruler.before("emphasis", "literal_code", _keep)


def _keep(state: StateInline, is_only_checking: bool) -> bool:
    if not (found := _CODE.match(state.src, state.pos, state.posMax)) or _is_emphasis(found, state):
        return False
    if not is_only_checking:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _is_emphasis(marks: re.Match[str], state: StateInline) -> bool:
    """Whether the marks close it, as in `**LLM**s`, or open it, as in `1)**Item** one`."""
    for last in state.delimiters[-1:]:
        if last.open and chr(last.marker) * last.length == marks[0]:
            if not state.src[marks.end()].isdigit():
                return True
            if not last.close:  # It is a power or a product inside emphasis.
                return False
    return marks[0] == "**" and bool(_ENDS_BOLD.match(state.src, marks.end()))
