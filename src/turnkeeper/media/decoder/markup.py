"""What the Office formats have in common: struck-out text, tables, charts and diagrams."""

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder.parts import RELATIONSHIPS, Part

DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_MARKS = (("<hidden>", "</hidden>"), ("~~", "~~"))  # from the outer to the inner


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def struck(text: str) -> str:
    return f"~~{text}~~" if text else ""


def hidden(text: str) -> str:
    return f"<hidden>{text}</hidden>" if text else ""


def joined(runs: Iterable[str]) -> str:
    """Office splits text into runs anywhere, even within a number. Neighbours with the same mark share it."""
    pieces: list[str] = []
    for run in filter(None, runs):
        pieces.append(run)
        for opening, closing in _MARKS:
            if len(pieces) > 1 and pieces[-2].endswith(closing) and pieces[-1].startswith(opening):
                pieces[-2:] = pieces[-2].removesuffix(closing), pieces[-1].removeprefix(opening)
    return "".join(pieces)


def as_formatted(run: Element, text: str) -> str:
    """The text of a run in a drawing, with the formatting that changes its meaning."""
    if not text or (font := run.find(f"{DRAWING}rPr")) is None:
        return text
    if (baseline := font.get("baseline", "0")).strip("-0%"):
        text = f"<sub>{text}</sub>" if baseline.startswith("-") else f"<sup>{text}</sup>"
    return text if font.get("strike", "noStrike") == "noStrike" else struck(text)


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
    """The text of a drawing."""
    texts = (joined(map(_run, one)) for one in element.iter(f"{DRAWING}p"))
    return [text for text in texts if text.strip()]


def _run(run: Element) -> str:
    text = "".join(one.text or "" for one in run.iter(f"{DRAWING}t"))
    return " " if name_of(run) == "br" else as_formatted(run, text)


def graphic(part: Part, reference: Element) -> str:
    """The content of a chart or a SmartArt diagram, which is in a part of its own."""
    target = part.target(reference.get(f"{RELATIONSHIPS}id") or reference.get(f"{RELATIONSHIPS}dm", ""))
    if target is None:
        return "[Chart or diagram, not shown]"
    content = target.xml()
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
