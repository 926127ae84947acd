"""What an Excel cell shows."""

import datetime
import re
from typing import Any
from xml.etree.ElementTree import Element

from turnkeeper.media.decoder import markup
from turnkeeper.media.decoder.number_formats import codes_of, shown_number

MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
Runs = tuple[tuple[str, bool | None], ...]  # each text, and whether it is struck out. None leaves that to the cell
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")


def string_of(element: Element) -> str | Runs:
    """A shared string, an inline string or a comment."""
    plain = element.findtext(f"{MAIN}t", "")
    runs = [(run.findtext(f"{MAIN}t", ""), _is_struck(run)) for run in element.findall(f"{MAIN}r")]
    return ((plain, None), *runs) if runs else plain


def marked(runs: str | Runs, *, is_struck: bool = False) -> str:
    if isinstance(runs, str):
        return markup.struck(_unescaped(runs)) if is_struck else _unescaped(runs)
    texts = ((_unescaped(text), is_struck if own is None else own) for text, own in runs)
    return markup.joined(markup.struck(text) if strike else text for text, strike in texts)


def shown(cell: Any) -> str:
    is_rich = isinstance(cell.value, tuple)
    text = marked(cell.value if is_rich else _value(cell), is_struck=bool(cell.font.strike))
    return re.sub(r"\r\n?|\n", "<br>", text).replace("|", r"\|")


def _value(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return shown_number(value, cell.number_format)
        case datetime.datetime():
            has_time = value.time() != datetime.time() or "h" in codes_of(cell.number_format).lower()
            return value.isoformat(" ", "seconds") if has_time else value.date().isoformat()
        case datetime.timedelta():
            places = 3 if ".0" in codes_of(cell.number_format) else 0
            minutes, seconds = divmod(round(abs(value.total_seconds()), places), 60)
            clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:0{6 if places else 2}.{places}f}"
            return "-" * (value.days < 0) + clock
        case _:
            return str(value)


def _is_struck(run: Element) -> bool | None:
    if (font := run.find(f"{MAIN}rPr")) is None:
        return None
    return any(one.get("val") not in ("0", "false") for one in font.iterfind(f"{MAIN}strike"))


def _unescaped(text: str) -> str:
    """Excel writes a character that XML cannot hold as `_x000D_`, and one outside 16 bits as two of these."""
    if "_x" not in text:
        return text
    units = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
