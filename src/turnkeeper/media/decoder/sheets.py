"""An Excel workbook by sheet: a line for each row that has content, with each cell under its column's letter."""

import datetime
import re
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any, BinaryIO
from xml.etree.ElementTree import fromstring

from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader

from turnkeeper.core.text import count
from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.paging import Document
from turnkeeper.media.errors import UnreadableError

_LAST_ROW = 1_048_576
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')  # in a number format
_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$€£¥₹])")
_AS_EXCEL_ROUNDS = Context(prec=400, rounding=ROUND_HALF_UP)


def open_sheets(file: BinaryIO) -> Document:
    workbook = _Workbook(file)
    names = ", ".join(f"{number} {_title(sheet)}" for number, (sheet, _) in enumerate(workbook.sheets, 1))
    summary = f"Excel workbook, {count(len(workbook.sheets), 'sheet')} (as pages): {names}"
    return Document(summary, workbook.page, len(workbook.sheets), "sheet")


def _title(sheet: Any) -> str:
    return f'"{sheet.name}"' if sheet.state == "visible" else f'"{sheet.name}" (hidden)'


class _Workbook:
    def __init__(self, file: BinaryIO) -> None:
        # This is what `load_workbook` does, but the reader also knows where each sheet's comments are.
        self._reader: Any = ExcelReader(file, read_only=True, keep_links=False)
        self._reader.read()
        self.sheets = list(self._reader.parser.find_sheets())

    def page(self, number: int) -> Iterator[str]:
        sheet, link = self.sheets[number - 1]
        yield f"[Sheet {number}: {_title(sheet)}]"
        if "chartsheet" not in link.Type:
            yield from self._rows(self._reader.wb[sheet.name])
        yield from self._attached(link.target)

    def _rows(self, sheet: Any) -> Iterator[str]:
        sheet.reset_dimensions()  # programs claim a million rows, or one, whatever the sheet holds
        formulas = enumerate(self._cells(sheet, as_values=False), 1)
        for number, row in enumerate(self._cells(sheet, as_values=True), 1):
            if number > _LAST_ROW:
                raise UnreadableError(f"it is damaged: a sheet has more than {_LAST_ROW:,} rows")
            cells = [cell for cell in row if cell is not EMPTY_CELL]
            # A program that does not calculate stores nothing, or 0, as a formula's value.
            unsure = [cell for cell in cells if cell.data_type == "n" and not cell.value]
            written = next(row for at, row in formulas if at == number) if unsure else ()
            texts = {cell.column_letter: _shown(cell) for cell in cells}
            for cell in unsure:
                if (source := written[cell.column - 1]).data_type == "f":
                    formula = getattr(source.value, "text", source.value)  # an array formula is an object
                    texts[cell.column_letter] = f"{formula}" if cell.value is None else f"{_shown(cell)} ({formula})"
            if line := " | ".join(f"{letter}: {text}" for letter, text in texts.items() if text):
                yield f"Row {number} | {line}"

    def _cells(self, sheet: Any, *, as_values: bool) -> Iterator[Any]:
        """openpyxl gives either values or formulas. It reads this switch when the first row is asked for."""
        self._reader.wb._data_only = as_values
        yield from sheet.iter_rows()

    def _attached(self, path: str) -> Iterator[str]:
        """Comments and drawings, which openpyxl skips when it streams."""
        archive = self._reader.archive
        if (links := get_rels_path(path)) not in self._reader.valid_files:  # type: ignore[no-untyped-call]
            return
        for link in get_dependents(archive, links):
            if link.Type.endswith("/comments"):
                for comment in fromstring(archive.read(link.target)).iterfind(".//{*}comment"):
                    text = "".join(run.text or "" for run in comment.iterfind(".//{*}t"))
                    yield f"[Comment on {comment.get('ref')}] {text}"
            elif link.Type.endswith("/drawing"):
                drawing = fromstring(archive.read(link.target))
                yield from (f"[Text box] {text}" for text in markup.paragraphs(drawing))
                yield from (markup.picture("") for _ in drawing.iterfind(".//{*}pic"))
                yield from ("[Chart, not shown]" for _ in drawing.iterfind(".//{*}chart"))


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.datetime():
            has_time = value.time() != datetime.time() or "h" in _LITERALS.sub("", cell.number_format).lower()
            return value.isoformat(" ", "seconds") if has_time else value.date().isoformat()
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case _:
            return re.sub(r"\r\n?|\n", "<br>", str(value).replace("_x000D_", "")).replace("|", r"\|")


def _number(value: float, number_format: str) -> str:
    """Only a percentage is rounded as in its cell. Other numbers keep the 15 digits that Excel works with."""
    text, pattern = f"{value:.15g}", _LITERALS.sub("", number_format).partition(";")[0]
    if "%" in pattern:
        places = len(re.findall("[0#?]", pattern.partition(".")[2]))
        return f"{(Decimal(text) * 100).quantize(Decimal(10) ** -places, context=_AS_EXCEL_ROUNDS):f}%"
    if re.fullmatch("00+", pattern):  # such as a postal code
        return text.zfill(len(pattern))
    return f"{text} {currency[1] or currency[2]}" if (currency := _CURRENCY.search(number_format)) else text
