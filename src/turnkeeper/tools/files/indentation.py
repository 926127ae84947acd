"""Carrying new text from the indentation that the model used to the file's.

The matched lines show how one maps to the other. Where they do not show it, the edit is refused, since in Python and
YAML a wrong guess changes the meaning without any error.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from turnkeeper.tools.files.lookalikes import Line

_LIST_MARKS = re.compile(r"(?:(?:[-*+]|\d{1,3}[.)]) +)+")
_KEY_END = re.compile(r":(?: &[\w-]+)?$")
_YAML_OPENER = re.compile(r"(?:^(?:- )*-|:)(?:(?: [&!]\S+)* [|>][-+1-9]{0,2}| &[\w-]+)$")  # a block scalar or an anchor
_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\\."""
_BEFORE_A_COMMENT = re.compile(rf"(?!#.*[^{{]$)(?:{_QUOTED}|(?!(?<!\S)#+ ).)*+")
_BRACKETS = ("{", "(", "[")
_OPENS_A_BLOCK = (":", *_BRACKETS)
_LONG_QUOTES = ('"""', "'''", "`")
_USUAL_STEP = 4
_TAB = 8  # columns, in `Line.width`
_LIKELY_STEPS = (2, 3, 4, 8)


class NestingError(Exception):
    """The message says why the indentation cannot be mapped."""


_DIFFERS = "its lines are nested differently"
_UNCLEAR = "it is indented differently, and the depth of new_string's lines in the file is not certain"


class _Node(NamedTuple):
    """How a line stands to those above it."""

    parent: int | None  # the nearest line that is less indented
    sibling: int | None  # the line before it in the same block
    hang: int  # columns of its indentation that line it up with the parent's list mark or bracket


class _Scale(NamedTuple):
    """One level of nesting."""

    columns: int  # in the model's text
    step: str  # in the file


def reindented(
    found: list[Line], old: list[Line], new: list[Line], nearby: Sequence[Line], *, starts_a_line: bool, is_python: bool
) -> list[Line]:
    """`new` as it belongs in the file, where `old` matched `found` among `nearby`. Raises NestingError."""
    if not starts_a_line:
        return [new[0], *_whole_lines(found[1:], old[1:], new[1:], nearby)]
    if not old[0].lead and found[0].indent:
        lead = _left_out(found, old, new, is_python=is_python)
        old, new = ([top._replace(lead=lead + top.lead) if top.body else top, *rest] for top, *rest in (old, new))
    return _whole_lines(found, old, new, nearby)


def _whole_lines(found: list[Line], old: list[Line], new: list[Line], nearby: Sequence[Line]) -> list[Line]:
    found, old, lines = ([line for line in part if line.body] for part in (found, old, new))
    if [line.indent for line in found] == [line.indent for line in old] and not _needs_tabs(old, lines, nearby):
        return new
    try:
        indents = iter(_indents(found, old, lines, nearby))
    except NestingError:
        # If only tabs were exchanged for spaces, even lines that continue another have a certain place.
        if len({line.indent for line in old}) < 2 or list(map(_spaces, found)) != list(map(_spaces, old)):
            raise
        convert = _tabs if any("\t" in line.indent for line in found) else _spaces
        known = {_spaces(line): line.indent for line in found}
        indents = (known.get(_spaces(line), convert(line)) for line in lines)
    return [line._replace(lead=next(indents)) if line.body else line for line in new]


def _spaces(line: Line) -> str:
    return line.indent.expandtabs(_USUAL_STEP)


def _tabs(line: Line) -> str:
    return _spaces(line).replace(" " * _USUAL_STEP, "\t")


def _needs_tabs(old: list[Line], new: list[Line], nearby: Sequence[Line]) -> bool:
    """Whether lines at the margin get a block that is indented with spaces, in a file that has only tabs."""
    typed, used = ({line.indent[0] for line in lines if line.indent} for lines in (new, nearby))
    return bool(old) and not any(line.indent for line in old) and (typed, used) == ({" "}, {"\t"})


def _left_out(found: list[Line], old: list[Line], new: list[Line], *, is_python: bool) -> str:
    """The first line's indentation, if the model began after it. Otherwise the whole block was moved to the margin."""
    spaces = _spaces(found[0])
    later = [(ours, theirs) for ours, theirs in zip(found[1:], old[1:], strict=True) if ours.body]
    added = [line for line in new[1:] if line.body]
    typed = [theirs for _, theirs in later] or added
    widths = [len(_spaces(line)) for line in typed]
    lead = _tabs(found[0]) if any("\t" in line.lead for line in typed) else spaces
    if not typed:
        return found[0].indent
    if not later:
        # Only in Python must a colon be followed by a block. A key in YAML, or a label, may have none.
        if not is_python and _KEY_END.search(_code_of(new[0])[-100:]) and 0 < widths[0] <= len(spaces):
            raise NestingError(_UNCLEAR)  # Taken as typed, the key is empty and the next line is not in it.
        if _follows_the_file(new, widths, len(spaces)):
            return lead
        if widths[0] and _may_mean_the_files_margin(old[0], new):
            raise NestingError(_UNCLEAR)
        return ""
    is_converted = widths == [len(_spaces(ours)) for ours, _ in later] and len(spaces) % _USUAL_STEP == 0
    if not is_converted and any(ours.indent != theirs.indent for ours, theirs in later):
        return ""
    if min(widths) > len(spaces) and any(not line.indent for line in added):  # Both readings fit, and they differ.
        raise NestingError(_UNCLEAR)
    return lead


def _may_mean_the_files_margin(old: Line, new: list[Line]) -> bool:
    """Whether a line at the margin may begin a new definition, or be a part of a string, and so must stay there."""
    # Up to a line that repeats the matched one, the margin stands for that line's depth.
    repeated = max((at for at, line in enumerate(new) if line.body == old.body and not line.width), default=0)
    is_in_a_string = False
    for at, (above, line) in enumerate(pairwise(new), 1):
        is_in_a_string ^= _has_a_long_quote(above)
        begins_anew = not above.body or line.body.startswith(("def ", "async def ", "class ", "@"))
        if line.body and not line.width and (is_in_a_string or (at > repeated and begins_anew)):
            return True
    return False


def _has_a_long_quote(line: Line) -> bool:
    return any(line.body.count(quote) % 2 for quote in _LONG_QUOTES)


def _follows_the_file(new: list[Line], widths: list[int], depth: int) -> bool:
    """Whether lines that follow one without its indentation have the file's depths, or depths counted from that line.

    `widths` are theirs, and `depth` is that of the first line in the file. Raises NestingError if both could be so.
    """
    top, second = new[0], next(line for line in new[1:] if line.body)
    if second.body[0] in ")]}" and not _code_of(top).endswith(_BRACKETS):  # It closes the block around the first.
        return True
    if not widths[0]:  # After a blank line, it may be the next line of the block, or a new block at the margin.
        follows, is_clear = False, second is new[1]
    elif _opens_a_block(top):
        follows = widths[0] > depth
        is_clear = not follows or min(widths) >= depth
    else:  # Only a list item has further lines below it without opening a block.
        follows = True
        is_clear = widths[0] > depth or not _LIST_MARKS.match(top.body) or bool(_LIST_MARKS.match(second.body))
    if not is_clear:
        raise NestingError(_UNCLEAR)
    return follows


def _code_of(line: Line) -> str:
    is_a_style = line.body.endswith((";", "{", "}"))  # as in `color: #fff;`
    found = _BEFORE_A_COMMENT.match(line.body if is_a_style else re.sub(r": *#", ": # ", line.body))
    return found[0].rstrip() if found else ""


def _opens_a_block(line: Line) -> bool:
    code = _code_of(line)
    return code.endswith(_OPENS_A_BLOCK) or bool(_YAML_OPENER.search(code[-100:]))


def least_nesting(top: Line, second: Line) -> int:
    """If `second` is typed as a part of the block or list item that `top` begins, the columns that this takes."""
    if second.width <= top.width or second.body[0] in ")]}":
        return 0
    marks = _LIST_MARKS.match(top.body)
    if not marks or _LIST_MARKS.match(second.body):
        return int(_opens_a_block(top))
    return min(marks.end() + _opens_a_block(top), second.width - top.width)


def is_typed_from_the_margin(top: Line, later: list[Line], depth: int, *, is_python: bool) -> bool:
    """Whether `later` only makes sense if it is indented from `top`, which stands at `depth` in the file."""
    lines = [line for line in later if line.body]
    if not (later[0].body and least_nesting(top, later[0])):
        return False
    if not _code_of(top).endswith(_BRACKETS):
        return lines[0].width < depth or (is_python and lines[0].width == depth)
    # Within brackets any depth is valid, so the line that closes them decides.
    inside = list(takewhile(lambda line: line.width, lines))
    after, code = lines[len(inside) :], "".join(re.sub(_QUOTED, "", _code_of(line)) for line in inside)
    is_closed = bool(after) and after[0].body[0] in ")]}" and sum(map(code.count, "([{")) == sum(map(code.count, ")]}"))
    goes_back = any(not one.width and other.width and not _opens_a_block(one) for one, other in pairwise(after))
    has_a_long_string = any(map(_has_a_long_quote, lines))
    return is_closed and lines[0].width <= depth and not (goes_back or has_a_long_string)


def _indents(found: list[Line], old: list[Line], new: list[Line], nearby: Sequence[Line]) -> list[str]:
    if _shape(found) != _shape(old):
        raise NestingError(_DIFFERS)
    known: dict[tuple[int, int], str] = {}
    for ours, theirs, node in zip(found, old, _outline(old), strict=True):
        if known.setdefault((theirs.width, node.hang), ours.indent) != ours.indent:
            raise NestingError(_DIFFERS)
    if len({line.indent[0] == "\t" for line in (*old, *new) if line.indent}) > 1:
        raise NestingError("it is indented differently, and the edit mixes tabs and spaces")
    scales = [scale for scale in _scales(found, old, new, nearby) if _explains_outdents(scale, found, old)]
    if not scales:
        raise NestingError(_DIFFERS)
    results = set()
    for scale in scales:
        with contextlib.suppress(NestingError):
            results.add(tuple(_placed(new, known, scale)))
    if len(results) != 1:
        raise NestingError(_UNCLEAR)
    return list(results.pop())


def _outline(lines: Sequence[Line]) -> list[_Node]:
    nodes: list[_Node] = []
    widths = [line.width for line in lines]
    above: list[int] = []
    for index, width in enumerate(widths):
        while above and widths[above[-1]] > width:
            above.pop()
        sibling = above.pop() if above and widths[above[-1]] == width else None
        parent = above[-1] if above else None
        nodes.append(_Node(parent, sibling, 0 if parent is None else _hang(lines[parent].body, width - widths[parent])))
        above.append(index)
    return nodes


def _shape(lines: Sequence[Line]) -> list[tuple[int | None, int | None]]:
    return [(node.parent, node.sibling) for node in _outline(lines)]


def _hang(parent: str, depth: int) -> int:
    if depth < len(parent) and parent[depth - 1] in "([{" and not parent.endswith(_OPENS_A_BLOCK):
        return depth
    marks = _LIST_MARKS.match(parent)
    return marks.end() if marks and marks.end() <= depth else 0


def _steps(lines: Sequence[Line]) -> dict[int, str]:
    """What each line that begins a block adds to its parent's indentation, by the line's index."""
    steps = {}
    for index, (line, (parent, sibling, hang)) in enumerate(zip(lines, _outline(lines), strict=True)):
        if parent is not None and sibling is None and line.indent.startswith(lines[parent].indent):
            step = line.indent[len(lines[parent].indent) :].removeprefix(" " * hang)
            if step not in ("", " "):  # One space only lines text up, as in a block comment.
                steps[index] = step
    return steps


def _scales(found: list[Line], old: list[Line], new: list[Line], nearby: Sequence[Line]) -> set[_Scale]:
    """Each scale that the model may have had in mind."""
    step, ours, theirs = _usual_step(found, nearby), _steps(found), _steps(old)
    pairs = [(theirs[index], ours[index]) for index in sorted(ours.keys() & theirs.keys())]
    if shown := Counter(_scale_of(*pair, step) for pair in pairs if len(set(pair[0])) == len(set(pair[1])) == 1):
        return {shown.most_common(1)[0][0]}
    if any("\t" in line.indent for line in (*old, *new)):
        return {_Scale(_TAB, step or " " * _USUAL_STEP)}
    if typed := [len(one) for one in _steps(new).values() if len(one) in _LIKELY_STEPS]:
        return {_Scale(min(typed), step or " " * min(typed))}
    step = step or " " * _USUAL_STEP
    shifted = _Scale(_USUAL_STEP if "\t" in step else len(step), step)
    # Either the block was shifted, or the model knew its depth and used another width.
    depths = [(theirs.width * len(step), len(ours.indent)) for ours, theirs in zip(found, old, strict=True)]
    return {shifted, *(_Scale(n, step) for n in _LIKELY_STEPS if all(width == n * depth for width, depth in depths))}


def _usual_step(found: list[Line], nearby: Sequence[Line]) -> str:
    """Nothing if the file does not show it."""
    is_tabbed, is_indented = any("\t" in line.indent for line in found), any(line.indent for line in found)
    steps = Counter(_steps([line for line in nearby if line.body]).values()).most_common()
    fitting = (step for step, _ in steps if len(step) <= _TAB and not (is_indented and "\t" in step))
    step = "\t" if is_tabbed else next(fitting, "")
    return "\t" if "\t" in step else step


def _scale_of(theirs: str, ours: str, usual: str) -> _Scale:
    """A continuation line may be several levels deeper than its parent."""
    columns, levels = len(theirs.expandtabs()), len(ours) // max(len(usual), 1)
    is_a_multiple = ours == usual * levels and columns % levels == 0 and columns > levels
    return _Scale(columns // levels, usual) if is_a_multiple else _Scale(columns, ours)


def _explains_outdents(scale: _Scale, found: list[Line], old: list[Line]) -> bool:
    """Whether lines that leave the first line's block go out as far in the file as in the model's text."""
    for ours, theirs in zip(found, old, strict=True):
        outdent = old[0].width - theirs.width
        is_shifted = found[0].width - ours.width == outdent
        is_plain = outdent <= 0 or is_shifted or not (ours.indent or theirs.indent)
        if not is_plain and _outdented(found[0].indent, outdent, scale) != ours.indent:
            return False
    return True


def _outdented(indent: str, columns: int, scale: _Scale) -> str | None:
    levels, rest = divmod(columns, scale.columns)
    if rest and scale.step != " " * scale.columns:
        return None
    removed = scale.step * levels + " " * rest
    return indent.removesuffix(removed) if indent.endswith(removed) else None


def _indented(indent: str, columns: int, scale: _Scale) -> str:
    levels, rest = divmod(columns, scale.columns)
    return indent + scale.step * levels + " " * rest


def _placed(new: list[Line], known: dict[tuple[int, int], str], scale: _Scale) -> Iterator[str]:
    placed: list[Line] = []
    for line, (parent, sibling, hang) in zip(new, _outline(new), strict=True):
        indent = known.get((line.width, hang))
        if sibling is not None:
            indent = placed[sibling].indent
        elif indent is None and parent is not None:
            indent = _indented(placed[parent].indent + " " * hang, line.width - new[parent].width - hang, scale)
        elif indent is None:
            indent = _outermost(line.width, known, scale)
        placed.append(line._replace(lead=indent))
    if _shape(placed) != _shape(new):
        raise NestingError(_UNCLEAR)
    return (line.lead for line in placed)


def _outermost(width: int, known: dict[tuple[int, int], str], scale: _Scale) -> str:
    """The indentation of a line that has no parent in the new text."""
    if shallower := [key for key in known if key[0] <= width]:
        nearest = max(shallower)
        indent = _indented(known[nearest], width - nearest[0], scale)
        if any(key[0] > width and len(deeper) <= len(indent) for key, deeper in known.items()):
            raise NestingError(_UNCLEAR)
        return indent
    if (outdented := _outdented(known[min(known)], min(known)[0] - width, scale)) is None:
        raise NestingError(_UNCLEAR)
    return outdented
