"""A PowerPoint presentation by slide.

python-pptx leaves out equations, SmartArt and comments. So the XML is walked here.
"""

from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element

from turnkeeper.core.text import count
from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.equations import latex
from turnkeeper.media.decoder.markup import DRAWING, name_of
from turnkeeper.media.decoder.paging import Document
from turnkeeper.media.decoder.parts import RELATIONSHIPS, Part, main_part
from turnkeeper.media.decoder.slide_lists import Numbering

_NOT_NOTES = ("sldImg", "sldNum", "hdr", "ftr", "dt")


def open_slides(file: BinaryIO) -> Document:
    main = main_part(file)
    links = [one.get(f"{RELATIONSHIPS}id", "") for one in main.xml().iterfind("{*}sldIdLst/{*}sldId")]
    summary = f"PowerPoint presentation, {count(len(links), 'slide')}"
    return Document(summary, lambda number: _slide(main.target(links[number - 1]), number), len(links), "slide")


def _slide(part: Part | None, number: int) -> Iterator[str]:
    if part is None:
        yield f"[Slide {number} is missing from the file.]"
        return
    slide = part.xml()
    yield f"[Slide {number}, hidden]" if slide.get("show") in ("0", "false") else f"[Slide {number}]"
    for shape in sorted(_shapes(slide), key=lambda shape: not _is_title(shape)):
        yield from _shape(part, shape)
    for notes in part.related("notesSlide"):
        shapes = (shape for shape in _shapes(notes.xml()) if _role(shape) not in _NOT_NOTES)
        if text := "\n".join(line for shape in shapes for line in _shape(notes, shape)):
            yield f"[Notes] {text}"
    for comments in part.related("comments"):
        for comment in comments.xml():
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
    numbering = Numbering(part, shape)
    texts = ((paragraph, _inline(part, paragraph).strip()) for paragraph in shape.iter(f"{DRAWING}p"))
    return "\n".join(numbering.prefix(paragraph) + text for paragraph, text in texts if text)


def _inline(part: Part, element: Element) -> str:
    name = name_of(element)
    if name in ("t", "br"):
        return "\n" if name == "br" else element.text or ""
    if (equation := latex(element, lambda child: _inline(part, child))) is not None:
        return equation
    text = markup.joined(_inline(part, child) for child in element if name_of(child) != "Fallback")
    for link in element.iterfind(f"{DRAWING}rPr/{DRAWING}hlinkClick"):
        text = f"[{text}]({url})" if text and (url := part.address(link)) else text
    return markup.as_formatted(element, text)
