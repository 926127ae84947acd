"""A Word document as Markdown.

python-docx leaves out text boxes, content controls, notes and tracked changes. So the XML is walked here, and an
element that is not known gives the text of its children.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.equations import latex
from turnkeeper.media.decoder.markup import name_of
from turnkeeper.media.decoder.paging import Document
from turnkeeper.media.decoder.parts import Part, main_part
from turnkeeper.media.decoder.word_styles import Styles, W, value

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_INSERTED, _DELETED = "<ins>{}</ins>", "<del>{}</del>"
_AROUND = {"ins": _INSERTED, "moveTo": _INSERTED, "del": _DELETED, "moveFrom": _DELETED}
_AROUND |= {"rt": "({})", "superscript": "<sup>{}</sup>", "subscript": "<sub>{}</sub>"}
_NOTES = {"footnote": "", "endnote": "e", "comment": "c"}  # with the letter that begins their labels
_SKIPPED = ("pPr", "rPr", "sdtPr", "Fallback")  # a fallback repeats the content before it, for older programs


def open_word(file: BinaryIO) -> Document:
    main = main_part(file)
    return Document("Word document", lambda _: _document(main))


def _document(main: Part) -> Iterator[str]:
    styles = Styles(main)
    yield from _margins(main, styles, "header")
    yield from _Reader(main, styles).blocks(main.xml())
    yield from _margins(main, styles, "footer")
    for kind, letter in _NOTES.items():
        for part in main.related(f"{kind}s"):
            for note in part.xml():
                if text := _Reader(part, styles).flat(note):
                    author = f"{name}: " if (name := note.get(f"{W}author")) else ""
                    yield f"[^{letter}{note.get(f'{W}id')}]: {author}{text}"


def _margins(main: Part, styles: Styles, kind: str) -> Iterator[str]:
    texts = dict.fromkeys(_Reader(part, styles).flat(part.xml()) for part in main.related(kind))
    return (f"[{kind.title()}] {text}\n" for text in texts if text)


class _Reader:
    def __init__(self, part: Part, styles: Styles) -> None:
        self._part, self._styles = part, styles
        self._paragraph_style = ""

    def blocks(self, parent: Element) -> Iterator[str]:
        for element in parent:
            name = name_of(element)
            if name == "p":
                prefix = self._styles.prefix(element)
                if text := self._paragraph(element):
                    yield f"{prefix}{text}" if prefix and not prefix.startswith("#") else f"{prefix}{text}\n"
            elif name == "tbl":
                yield "\n".join(["", *markup.table([self._row(row) for row in _within(element, "tr")]), ""])
            elif name == "altChunk":
                yield "[Content in another format, not shown]"
            elif name in ("r", "oMath", "oMathPara"):
                yield self._inline(element)
            elif name not in _SKIPPED:
                yield from self.blocks(element)

    def flat(self, parent: Element) -> str:
        return "\n".join(block.strip("\n") for block in self.blocks(parent)).strip()

    def _row(self, row: Element) -> list[str]:
        cells = [""] * min(int(value(row, "trPr/gridBefore") or 0), 64)
        for cell in _within(row, "tc"):
            cells += [self.flat(cell)] + [""] * min(int(value(cell, "tcPr/gridSpan") or 1) - 1, 64)
        return cells

    def _paragraph(self, paragraph: Element) -> str:
        outer, self._paragraph_style = self._paragraph_style, value(paragraph, "pPr/pStyle")
        text = self._children(paragraph).strip()
        self._paragraph_style = outer  # a text box has paragraphs within a paragraph
        return text

    def _children(self, element: Element) -> str:
        return markup.joined(map(self._inline, element))

    def _inline(self, element: Element) -> str:
        name = name_of(element)
        if name in ("t", "delText"):
            return element.text or ""
        if name in _SKIPPED:
            return ""
        if name in _CHARACTERS:
            return _CHARACTERS[name]
        if (kind := name.removesuffix("Reference")) in _NOTES:
            return f"[^{_NOTES[kind]}{element.get(f'{W}id')}]"
        if (special := self._embedded(name, element) or _field(name, element)) is not None:
            return special
        if (equation := latex(element, self._inline)) is not None:
            return equation
        text = self._children(element)
        if name == "hyperlink" and (url := self._part.address(element)):
            return f"[{text}]({url}{f'#{anchor}' if (anchor := element.get(f'{W}anchor')) else ''})"
        around = _AROUND.get(value(element, "rPr/vertAlign") if name == "r" else name)
        text = around.format(text) if around and text and not text.startswith("[^") else text
        return self._marked(element, text) if name == "r" else text

    def _marked(self, run: Element, text: str) -> str:
        switches = self._styles.switches(run, self._paragraph_style)
        text = markup.struck(text) if switches & {"strike", "dstrike"} else text
        return markup.hidden(text) if "vanish" in switches else text

    def _embedded(self, name: str, element: Element) -> str | None:
        match name:
            case "txbxContent":
                return f" [Text box: {self.flat(element)}] "
            case "chart" | "relIds":
                return f"\n{markup.graphic(self._part, element)}\n"
            case "inline" | "anchor" if element.find("{*}graphic/{*}graphicData/{*}pic") is not None:
                return markup.picture("".join(one.get("descr", "") for one in element.iterfind("{*}docPr")))
            case "pic" | "imagedata":
                return markup.picture("")
            case "OLEObject":
                return "[Embedded file, not shown]"
            case "textpath":  # WordArt, such as a watermark
                return element.get("string")
            case _:
                return None


def _field(name: str, element: Element) -> str | None:
    """The text of an element that keeps it in attributes or in a field's code."""
    match name:
        case "instrText" if url := re.search(r'HYPERLINK\s+"([^"]+)"', element.text or ""):
            return f"<{url[1]}> "
        case "checkBox":
            states = [*element.iterfind(f"{W}checked"), *element.iterfind(f"{W}default")]
            return "☒" if states and states[0].get(f"{W}val", "1") in ("1", "true", "on") else "☐"
        case "ddList":
            entries = [entry.get(f"{W}val", "") for entry in element.iterfind(f"{W}listEntry")]
            return "".join(entries[int(value(element, "result") or 0) :][:1])
        case "sym":
            return f"[{element.get(f'{W}font')} symbol {element.get(f'{W}char')}]"
        case _:
            return None


def _within(parent: Element, name: str) -> Iterator[Element]:
    """The nearest descendants with the name. Content controls may wrap rows and cells."""
    for element in parent:
        yield from [element] if name_of(element) == name else _within(element, name)
