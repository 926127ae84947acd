"""Reading Playwright's accessibility snapshot, and writing it again with our own refs."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import urljoin

# An element is `- role "name" [attributes]: text`. The part before the text is quoted if it holds a colon and a space.
_LINE = re.compile(r"( *)- (?:'((?:[^']|'')*+)'|(.*?))(?::(?: (.*))?)?")
_REF = re.compile(r' \[ref=(\w+)\]((?: \[[^\]"]*\])*)$')
_POINTER = " [cursor=pointer]"
_ONLY_IN_FULL = ("/url", "/baseURI")
_ONLY_TEXT = ("text", "generic", "paragraph")
_NAMED_BY_CONTENT = ("link", "button", "heading", "cell", "row", "option", "tab", "menuitem", "img")
_HIDDEN = "••••••••"
_LONGEST_TEXT = 600
_LONGEST_SNAPSHOT = 2_000_000


class Node(NamedTuple):
    indent: int
    label: str  # the role, the name and the attributes
    ref: str  # Playwright's, or empty
    is_clickable: bool
    text: str

    @property
    def role(self) -> str:
        return self.label.partition(" ")[0]


def parse(snapshot: str) -> list[Node]:
    return list(_nodes(snapshot))


def _nodes(snapshot: str) -> Iterator[Node]:
    for found in filter(None, map(_LINE.fullmatch, snapshot.split("\n"))):
        label, ref, after = found[2].replace("''", "'") if found[2] else found[3] or "", "", ""
        if marked := _REF.search(label):
            label, ref, after = label[: marked.start()], marked[1], marked[2]
        yield Node(len(found[1]), label + after.replace(_POINTER, ""), ref, _POINTER in after, found[4] or "")


def with_texts(nodes: list[Node], texts: Mapping[str, str]) -> list[Node]:
    """Give elements their whole texts, by Playwright's refs, and leave out the children that only repeat a part."""
    kept: list[Node] = []
    holder: Node | None = None
    for node in nodes:
        if holder and node.indent <= holder.indent:
            holder = None
        if node.ref in texts:
            kept.append(node._replace(text=json.dumps(texts[node.ref], ensure_ascii=False)))
            holder = holder or node
        elif not (holder and node.role in _ONLY_TEXT and not node.is_clickable):
            kept.append(node)
    return kept


def without_passwords(nodes: list[Node], passwords: Iterable[str], other_fields: Collection[str]) -> list[Node]:
    """A field's value is also in the name of a cell around it, and of a control that shares a label with it.

    `other_fields` are the refs of textboxes that are known to be no password fields.
    """
    plain = {" ".join(password.split()) for password in passwords} - {""}
    if not plain:
        return nodes
    quoted = [json.dumps(password, ensure_ascii=False) for password in sorted(plain, key=len, reverse=True)]
    as_a_value = {*plain, *quoted}
    in_a_name = re.compile(rf'(?<=[ "])(?:{"|".join(re.escape(one[1:-1]) for one in quoted)})(?=[ "])')
    kept = list(nodes)
    above: list[int] = []  # the places of the nodes that hold this one
    for place, node in enumerate(nodes):
        above = [*(holder for holder in above if nodes[holder].indent < node.indent), place]
        field = next((nodes[one] for one in above[-2:] if nodes[one].role == "textbox"), None)
        is_a_password = field is not None and field.ref not in other_fields and node.text in as_a_value
        if is_a_password:
            kept[place] = node._replace(text=_HIDDEN)
        may_share_a_label = node.role not in _NAMED_BY_CONTENT
        for named in above if is_a_password else [place] * may_share_a_label:
            kept[named] = kept[named]._replace(label=in_a_name.sub(_HIDDEN, kept[named].label))
    return kept


def written(nodes: list[Node], numbers: Mapping[str, int], base_url_of: Callable[[str], str], *, full: bool) -> str:
    """Unless `full` is set, leave out URLs, nameless containers and the ends of long texts."""
    lines: list[str] = []
    above: list[int] = []  # the indents of the written nodes that hold this one
    is_shortened, last_ref = False, ""
    for node in nodes:
        last_ref = node.ref or last_ref
        while above and above[-1] >= node.indent:
            above.pop()
        is_generic = node.label in ("generic", "generic [active]")
        if not full and (node.label in _ONLY_IN_FULL or (is_generic and not node.text and not node.is_clickable)):
            continue
        text = _whole_url(node.text, base_url_of(last_ref)) if node.label == "/url" else node.text
        if not full and len(text) > _LONGEST_TEXT:
            text, is_shortened = f"{text[:_LONGEST_TEXT]}…", True
        ref = f" [ref=e{numbers[node.ref]}]" if node.ref else ""
        clickable = " [clickable]" if node.is_clickable and not node.label.startswith(("link", "button")) else ""
        lines.append(f"{'  ' * len(above)}- {node.label}{clickable}{ref}{text and ': '}{text}")
        above.append(node.indent)
    if is_shortened:
        lines.insert(0, "[Long texts are cut short. browser_snapshot with full=true has all of them.]")
    whole = "\n".join(lines) or "(The page is empty.)"
    return (
        whole if len(whole) <= _LONGEST_SNAPSHOT else f"{whole[:_LONGEST_SNAPSHOT]}…\n[The rest is too long to read.]"
    )


def _whole_url(text: str, base: str) -> str:
    try:
        return urljoin(base, str(json.loads(text)) if text.startswith('"') else text)
    except ValueError:
        return text
