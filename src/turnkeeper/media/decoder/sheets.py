"""An Excel workbook by sheet: a line for each row that has content, with each cell under its column's letter."""

from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, fromstring, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHARED_STRINGS

from turnkeeper.core.text import count
from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.cells import MAIN, marked, shown, string_of
from turnkeeper.media.decoder.paging import Document
from turnkeeper.media.errors import UnreadableError

_LAST_ROW = 1_048_576


def open_sheets(file: BinaryIO) -> Document:
    workbook = _Workbook(file)
    names = ", ".join(f"{number} {_title(sheet)}" for number, (sheet, _) in enumerate(workbook.sheets, 1))
    summary = f"Excel workbook, {count(len(workbook.sheets), 'sheet')} (as pages): {names}"
    return Document(summary, workbook.page, len(workbook.sheets), "sheet")


def _title(sheet: Any) -> str:
    return f'"{sheet.name}"' if sheet.state == "visible" else f'"{sheet.name}" (hidden)'


class _Reader(ExcelReader):
    def read_strings(self: Any) -> None:
        """openpyxl drops what is struck out, and decodes escapes only in part, after which nobody else can."""
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for _, element in iterparse(source):
                if element.tag == f"{MAIN}si":
                    self.shared_strings.append(string_of(element))
                    element.clear()


class _Parser(WorkSheetParser):
    """openpyxl gives either values or formulas. This adds the formula wherever the value may not be its result."""

    _array: Any = None  # the last range whose formula has no sure result. Only its first cell holds the formula

    def parse_cell(self: Any, element: Element) -> Any:
        cell = super().parse_cell(element)
        if (inline := element.find(f"{MAIN}is")) is not None:
            cell["value"] = string_of(inline)
        if (formula := element.find(f"{MAIN}f")) is None:
            if self._array and cell["value"] == 0 and _is_within(cell, self._array):
                cell["formula"] = f"part of the formula in {self._array}"
            return cell
        # A program that does not calculate stores nothing, or 0, as a formula's value.
        stored = element.findtext(f"{MAIN}v")
        is_unsure = not float(stored or 0) if element.get("t", "n") == "n" else stored is None and inline is None
        if is_unsure or (formula.get("t") == "shared" and formula.text):  # later cells refer to a shared formula
            source = self.parse_formula(element)
        if is_unsure:
            cell["formula"] = source if isinstance(source, str) else getattr(source, "text", "=TABLE()")
            self._array = CellRange(source.ref) if getattr(source, "ref", None) else self._array
            cell["value"] = 0 if stored else None
            cell["style_id"] *= cell["data_type"] != "d"  # as a date, the 0 would look like a result
        return cell


class _Workbook:
    def __init__(self, file: BinaryIO) -> None:
        # This is what `load_workbook` does, but the reader also knows where each sheet's comments are.
        self._reader: Any = _Reader(file, read_only=True, keep_links=False)
        self._reader.read()
        self.sheets = list(self._reader.parser.find_sheets())

    def page(self, number: int) -> Iterator[str]:
        sheet, link = self.sheets[number - 1]
        yield f"[Sheet {number}: {_title(sheet)}]"
        path = get_rels_path(link.target)  # type: ignore[no-untyped-call]
        links = list(get_dependents(self._reader.archive, path)) if path in self._reader.valid_files else []
        if "chartsheet" not in link.Type:
            yield from self._grid(self._reader.wb[sheet.name], link.target, {one.id: one.Target for one in links})
        yield from self._attached([one for one in links if one.target in self._reader.valid_files])

    def _grid(self, sheet: Any, path: str, urls: dict[str, str]) -> Iterator[str]:
        book, strings = self._reader.wb, self._reader.shared_strings
        with self._reader.archive.open(path) as source:
            parser: Any = _Parser(source, strings, True, book.epoch, book._date_formats, book._timedelta_formats)
            for place, (number, cells) in enumerate(parser.parse()):
                if number > _LAST_ROW:
                    raise UnreadableError(f"it is damaged: a sheet has more than {_LAST_ROW:,} rows")
                if not place and (hidden := list(filter(_is_hidden, parser.column_dimensions.values()))):
                    yield f"[Hidden columns: {', '.join(map(_columns, hidden))}]"
                note = " (hidden)" * _is_hidden(parser.row_dimensions.pop(str(number), {}))
                if line := " | ".join(filter(None, (_cell(sheet, **cell) for cell in cells))):
                    yield f"Row {number}{note} | {line}"
        for link in parser.hyperlinks.hyperlink:
            if url := urls.get(link.id):
                yield f"[Link in {link.ref}] {url}{f'#{link.location}' if link.location else ''}"

    def _attached(self, links: list[Any]) -> Iterator[str]:
        """Comments and drawings, which openpyxl skips when it streams."""
        archive = self._reader.archive
        for link in links:
            if link.Type.endswith("/comments"):
                for comment in fromstring(archive.read(link.target)).iterfind(".//{*}comment"):
                    yield f"[Comment on {comment.get('ref')}] {''.join(marked(string_of(one)) for one in comment)}"
            elif link.Type.endswith("/drawing"):
                drawing = fromstring(archive.read(link.target))
                yield from (f"[Text box] {text}" for text in markup.paragraphs(drawing))
                yield from (markup.picture("") for _ in drawing.iterfind(".//{*}pic"))
                yield from ("[Chart, not shown]" for _ in drawing.iterfind(".//{*}chart"))


def _cell(sheet: Any, formula: str = "", **parsed: Any) -> str:
    if parsed["value"] is None and not formula:
        return ""
    text = shown(ReadOnlyCell(sheet, **parsed))
    if formula:
        text = f"{text} ({formula})" if text else formula
    return text and f"{get_column_letter(parsed['column'])}: {text}"


def _is_within(cell: dict[str, Any], area: Any) -> bool:
    return bool(area.min_row <= cell["row"] <= area.max_row and area.min_col <= cell["column"] <= area.max_col)


def _is_hidden(attributes: dict[str, str]) -> bool:
    return attributes.get("hidden") in ("1", "true")


def _columns(attributes: dict[str, str]) -> str:
    return " to ".join(dict.fromkeys(get_column_letter(int(attributes[end])) for end in ("min", "max")))
