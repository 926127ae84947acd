"""What Word and PowerPoint have in common: their parts, tables, charts and diagrams."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol
from xml.etree.ElementTree import Element, fromstring

RELATIONSHIPS = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
# How the pieces of an equation are written on one line.
EQUATION = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})", "d": "({})"}


class Part(Protocol):
    """A file in a document, as python-docx and python-pptx both give it."""

    @property
    def blob(self) -> bytes: ...

    @property
    def rels(self) -> Mapping[str, Any]: ...


def xml_of(part: Part) -> Element:
    return fromstring(part.blob)


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def related(part: Part, kind: str) -> list[Part]:
    links = part.rels.values()
    return [link.target_part for link in links if link.reltype.endswith(f"/{kind}") and not link.is_external]


def address(part: Part, link: Element) -> str:
    """The URL of a hyperlink, or nothing if it leads to a place in the document."""
    target = part.rels.get(link.get(f"{RELATIONSHIPS}id", ""))
    return str(target.target_ref) if target is not None and target.is_external else ""


def picture(description: str) -> str:
    return f"[Picture, not shown: {description}]" if description else "[Picture, not shown]"


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    width = max(map(len, rows), default=0)
    for number, row in enumerate(rows):
        cells = [cell.strip().replace("|", r"\|").replace("\n", "<br>") for cell in row] + [""] * (width - len(row))
        yield f"| {' | '.join(cells)} |"
        if number == 0:
            yield "|" + " --- |" * width


def paragraphs(element: Element) -> list[str]:
    """The plain text of a drawing."""
    texts = ("".join(run.text or "" for run in one.iter(f"{DRAWING}t")) for one in element.iter(f"{DRAWING}p"))
    return [text for text in texts if text.strip()]


def graphic(part: Part, reference: Element) -> str:
    """The content of a chart or a SmartArt diagram, which is in a part of its own."""
    link = part.rels.get(reference.get(f"{RELATIONSHIPS}id") or reference.get(f"{RELATIONSHIPS}dm", ""))
    if link is None or link.is_external:
        return "[Chart or diagram, not shown]"
    content = xml_of(link.target_part)
    if name_of(reference) == "relIds":
        return f"[Diagram: {'; '.join(paragraphs(content))}]"
    return "\n".join(_chart(content))


def _chart(chart: Element) -> Iterator[str]:
    """python-pptx knows only some kinds of chart, and python-docx none, but all store their series alike."""
    yield f"[Chart: {'; '.join(titles)}]" if (titles := paragraphs(chart)) else "[Chart]"
    if not (all_series := chart.findall(".//{*}ser")):
        yield "[Its data is not shown.]"
    for series in all_series:
        name = " ".join(value.text or "" for value in series.iterfind("{*}tx//{*}v")) or "Series"
        labels = _points([*series.iterfind("{*}cat//{*}pt"), *series.iterfind("{*}xVal//{*}pt")])
        values = _points([*series.iterfind("{*}val//{*}pt"), *series.iterfind("{*}yVal//{*}pt")])
        pairs = (f"{labels[index]} = {value}" if index in labels else value for index, value in values.items())
        yield f"{name}: {'; '.join(pairs)}"


def _points(points: Iterable[Element]) -> dict[str, str]:
    """By index. Categories on several levels have a point on each."""
    found: dict[str, str] = {}
    for point in points:
        index = point.get("idx", "")
        found[index] = f"{point.findtext('{*}v', '')} {found.get(index, '')}".strip()
    return found
