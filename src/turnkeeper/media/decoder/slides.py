"""A PowerPoint presentation by slide.

python-pptx opens the package, but its shapes leave out equations, SmartArt and comments. So the XML is walked here.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

from pptx.package import Package

from turnkeeper.core.text import count
from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.markup import DRAWING, Part, name_of, related, xml_of
from turnkeeper.media.decoder.paging import Document

_NOT_NOTES = ("sldImg", "sldNum", "hdr", "ftr", "dt")


def open_slides(file: BinaryIO) -> Document:
    # `pptx.Presentation` would refuse templates and shows, which have the same content.
    main: Any = Package.open(file).main_document_part
    links = [one.get(f"{markup.RELATIONSHIPS}id") for one in xml_of(main).iterfind("{*}sldIdLst/{*}sldId")]
    summary = f"PowerPoint presentation, {count(len(links), 'slide')}"
    return Document(summary, lambda number: _slide(main.related_part(links[number - 1]), number), len(links), "slide")


def _slide(part: Part, number: int) -> Iterator[str]:
    slide = xml_of(part)
    yield f"[Slide {number}, hidden]" if slide.get("show") in ("0", "false") else f"[Slide {number}]"
    for shape in sorted(_shapes(slide), key=lambda shape: not _is_title(shape)):
        yield from _shape(part, shape)
    for notes in related(part, "notesSlide"):
        shapes = (shape for shape in _shapes(xml_of(notes)) if _role(shape) not in _NOT_NOTES)
        if text := "\n".join(line for shape in shapes for line in _shape(notes, shape)):
            yield f"[Notes] {text}"
    for comments in related(part, "comments"):
        for comment in xml_of(comments):
            yield f"[Comment] {comment.findtext('{*}text') or ' / '.join(markup.paragraphs(comment))}"


def _shapes(parent: Element) -> Iterator[Element]:
    for element in parent:
        if name_of(element) in ("sp", "pic", "graphicFrame"):
            yield element
        elif name_of(element) != "Fallback":
            yield from _shapes(element)


def _role(shape: Element) -> str:
    return "".join(placeholder.get("type", "body") for placeholder in shape.iterfind("*/{*}nvPr/{*}ph"))


def _is_title(shape: Element) -> bool:
    return _role(shape) in ("title", "ctrTitle")


def _shape(part: Part, shape: Element) -> Iterator[str]:
    if name_of(shape) == "pic":
        yield markup.picture("".join(one.get("descr", "") for one in shape.iterfind("*/{*}cNvPr")))
    elif name_of(shape) == "sp":
        if text := _text(part, shape):
            yield f"# {' '.join(text.split())}" if _is_title(shape) else text
    elif rows := shape.findall(f".//{DRAWING}tr"):
        yield from markup.table([[_text(part, cell) for cell in row.iterfind(f"{DRAWING}tc")] for row in rows])
    elif references := [*shape.iterfind(".//{*}chart"), *shape.iterfind(".//{*}relIds")]:
        yield markup.graphic(part, references[0])
    else:
        yield "[Embedded file, not shown]"


def _text(part: Part, shape: Element) -> str:
    lines = []
    for paragraph in shape.iter(f"{DRAWING}p"):
        level = max((int(one.get("lvl", 0)) for one in paragraph.iterfind(f"{DRAWING}pPr")), default=0)
        if text := _inline(part, paragraph).strip():
            lines.append("  " * min(level, 8) + text)
    return "\n".join(lines)


def _inline(part: Part, element: Element) -> str:
    name = name_of(element)
    if name in ("t", "br"):
        return "\n" if name == "br" else element.text or ""
    text = "".join(_inline(part, child) for child in element if name_of(child) != "Fallback")
    for link in element.iterfind(f"{DRAWING}rPr/{DRAWING}hlinkClick"):
        text = f"[{text}]({url})" if (url := markup.address(part, link)) else text
    if any(one.get("baseline", "0")[0] not in "-0" for one in element.iterfind(f"{DRAWING}rPr")):
        return f"<sup>{text}</sup>"
    return markup.EQUATION.get(name, "{}").format(text) if text else ""
