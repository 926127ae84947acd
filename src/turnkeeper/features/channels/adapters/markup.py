"""Rendering a model's Markdown in each platform's markup. Raw tags, mentions and unsafe links are disabled."""

import html
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from turnkeeper.views.markdown import literal_code

# Without references, no line is swallowed as a definition. Without images, nothing is fetched.
_PARSER = MarkdownIt("js-default", {"breaks": True}).disable(["reference", "image"]).use(literal_code)
_LONGEST_TREE = 200_000
_SAFE_LINK = re.compile(r"(?i)(https?://|mailto:)")
_PARSER.validateLink = lambda url: _SAFE_LINK.match(url) is not None  # type: ignore[method-assign]


class Style(NamedTuple):
    spans: Mapping[str, str]  # by kind of node, with {} for its content
    link: Callable[[str, str], str]
    code_block: Callable[[str, str], str]
    quote: Callable[[str], str]


def escaped(text: str) -> str:
    return html.escape(text, quote=False)


TELEGRAM = Style(
    {"strong": "<b>{}</b>", "em": "<i>{}</i>", "s": "<s>{}</s>", "code_inline": "<code>{}</code>"},
    lambda url, text: f'<a href="{html.escape(url)}">{text}</a>',
    lambda code, language: (
        f'<pre><code class="language-{language}">{code}</code></pre>' if language else f"<pre>{code}</pre>"
    ),
    lambda text: f"<blockquote>{re.sub('</?blockquote>', '', text)}</blockquote>",  # they cannot nest
)
SLACK = Style(
    {"strong": "*{}*", "em": "_{}_", "s": "~{}~", "code_inline": "`{}`"},
    lambda url, text: f"<{escaped(url).replace('|', '%7C')}|{text}>",
    lambda code, _: f"```\n{code}\n```",
    lambda text: "\n".join(f"> {line}" for line in text.split("\n")),
)


def without_mentions(markdown: str) -> str:
    """Break each @name outside code, for a place where the platform itself would turn it into a mention."""
    return re.sub(r"(?s)(`+).*?\1|(?<![\w/])@(?=\w)", lambda found: found[0] if found[1] else "@\u2060", markdown)


def as_speech(markdown: str) -> str:
    """The words that are worth reading aloud, with a line for each block. Code blocks and tables are only named."""
    lines = []
    for node in SyntaxTreeNode(_PARSER.parse(markdown)).walk():
        if node.type in ("fence", "code_block", "table"):
            lines.append("(See the table in the text.)" if node.type == "table" else "(See the code in the text.)")
        elif node.type == "inline" and node.parent and node.parent.type not in ("th", "td"):
            words = "".join(" " if leaf.type.endswith("break") else leaf.content for leaf in _leaves(node))
            lines.append(re.sub(r"https?://(?:www\.)?([^\s/?#]+)\S*", r"\1", words).strip())
    return "\n".join(filter(None, lines))


def _leaves(node: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    return [one for one in node.walk() if not one.children]


def as_html(markdown: str) -> str:
    return str(_PARSER.render(markdown)).strip()


def as_tree(markdown: str) -> list[object]:
    """Each node is a text, or [tag, attributes, children]."""
    if len(markdown) >= _LONGEST_TREE:
        return [["pre", {}, [markdown]]]
    return _nodes(SyntaxTreeNode(_PARSER.parse(markdown)))


def _nodes(parent: SyntaxTreeNode) -> list[object]:
    nodes: list[object] = []
    for node in parent.children:
        if node.type == "text":
            nodes.append(node.content)
        elif node.tag == "code":
            nodes.append(["code" if node.type == "code_inline" else "pre", {}, [node.content]])
        elif node.type == "inline" or node.hidden:
            nodes += _nodes(node)
        else:
            attributes = {key: node.attrs[key] for key in node.attrs.keys() & {"href", "start"}}
            nodes.append([node.tag, attributes, _nodes(node)])
    return nodes


def render(markdown: str, style: Style) -> str:
    """Render for a platform that has only spans and code blocks. Lists become lines, and tables aligned text."""
    text = _blocks(SyntaxTreeNode(_PARSER.parse(markdown)), style, "\n\n")
    return text if re.sub("<[^>]*>", "", text).strip() else escaped(markdown)


def _blocks(parent: SyntaxTreeNode, style: Style, gap: str) -> str:
    return gap.join(_block(node, style) for node in parent.children)


def _block(node: SyntaxTreeNode, style: Style) -> str:
    match node.type:
        case "fence" | "code_block":
            language = re.match(r"[\w+#-]{0,20}", node.info.strip())
            return style.code_block(escaped(node.content.removesuffix("\n")), language[0] if language else "")
        case "heading":
            return style.spans["strong"].format(escaped(_words(node)))
        case "bullet_list" | "ordered_list":
            return "\n".join(_item(item, style) for item in node.children)
        case "blockquote":
            return style.quote(_blocks(node, style, "\n\n"))
        case "table":
            return style.code_block(escaped(_table(node)), "")
        case "hr":
            return "———"
        case _:
            return _spans(node, style)


def _item(item: SyntaxTreeNode, style: Style) -> str:
    mark = f"{item.info}." if item.info else "•"
    return f"{'  ' * (item.level // 2)}{mark} " + _blocks(item, style, "\n")


def _spans(node: SyntaxTreeNode, style: Style) -> str:
    if node.type in ("softbreak", "hardbreak"):
        return "\n"
    is_leaf = node.type in ("text", "code_inline")
    inner = escaped(node.content) if is_leaf else "".join(_spans(child, style) for child in node.children)
    if node.type == "link":
        url = str(node.attrs["href"])
        return style.link(url, inner or escaped(url))
    return style.spans.get(node.type, "{}").format(inner)


def _words(node: SyntaxTreeNode) -> str:
    words = node.content if node.type in ("text", "code_inline") else "".join(map(_words, node.children))
    return f"{words} ({node.attrs['href']})" if node.type == "link" and words != node.attrs["href"] else words


def _table(table: SyntaxTreeNode) -> str:
    rows = [[_words(cell) for cell in row.children] for section in table.children for row in section.children]
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=False)]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
