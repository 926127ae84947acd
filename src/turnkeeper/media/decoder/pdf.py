"""A PDF's text, links, form fields and comments by page. A page whose content is not text is rendered."""

import ctypes
import os
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from turnkeeper.core.files import Picture
from turnkeeper.core.text import count
from turnkeeper.media.decoder.paging import Document, Figure
from turnkeeper.media.decoder.pdf_layout import laid_out
from turnkeeper.media.decoder.pdf_strikes import Bounds, struck_out
from turnkeeper.media.errors import UnreadableError

_FEW_CHARACTERS = 50
_STAMP_CHARACTERS = 400  # a scan may have a header or a stamp as text
_LONGEST_SIDE = 14_400  # points, which is the format's own limit
_THICKEST_RULE = 5  # points
_TAIL_BYTES = 1_000_000
_BOXES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)


def open_pdf(file: BinaryIO, *, as_images: bool) -> Document:
    _check_whole(file)
    try:
        pdf = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableError("it is encrypted. Ask for a copy without a password") from None
        raise
    pdf.init_forms()
    summary = f"PDF, {count(len(pdf), 'page')}"
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        summary += ", with an XFA form that is not shown"
    if attached := pdf.count_attachments():
        summary += f", with {count(attached, 'attached file')} (not shown)"
    return Document(summary, lambda number: _page(pdf, number, as_image=as_images), len(pdf))


def _check_whole(file: BinaryIO) -> None:
    """PDFium would repair a file that was cut short, and give some of its pages as if they were all."""
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    _, mark, after = file.read().rpartition(b"%%EOF")
    if not mark or b" obj" in after:
        raise UnreadableError("it is damaged: its end is missing")


def _page(pdf: Any, number: int, *, as_image: bool) -> Iterator[str | Figure]:
    try:
        page = pdf[number - 1]
        textpage = page.get_textpage()
        # PDFium puts a noncharacter in place of a hyphen that ends a line.
        text = laid_out(textpage, textpage.get_text_range().replace("\ufffe", "-"), page.get_rotation()).rstrip()
    except pdfium.PdfiumError:
        yield f"[Page {number} is damaged.]"
        return
    drawn = [one for one in page.get_objects() if one.type not in (raw.FPDF_PAGEOBJ_TEXT, raw.FPDF_PAGEOBJ_FORM)]
    images = [one for one in drawn if one.type == raw.FPDF_PAGEOBJ_IMAGE]
    if as_image or _lacks_text(page, text, images, has_drawing=bool(drawn)):
        yield Figure(f"[Page {number}, shown as an image]", lambda: _render(page, images))
    elif images or _has_figure(drawn):
        yield f"[Page {number}. Use as_images to see its pictures]"
    else:
        yield f"[Page {number}]" if text else f"[Page {number} is blank.]"
    if text:
        yield text
    paths = (_bounds(one) for one in drawn if one.type == raw.FPDF_PAGEOBJ_PATH and not _is_white(one))
    yield from (f"[Struck out] {words}" for words in struck_out(page, textpage, paths))
    yield from _annotations(pdf, page)
    yield from dict.fromkeys(_links(pdf, page, textpage))


def _lacks_text(page: Any, text: str, images: list[Any], *, has_drawing: bool) -> bool:
    characters = "".join(text.split())
    if not characters:
        return bool(raw.FPDFPage_CountObjects(page) or raw.FPDFPage_GetAnnotCount(page))
    # A font without a map to Unicode gives control and private characters.
    garbled = sum(c == "\ufffd" or unicodedata.category(c) in ("Cc", "Co", "Cn") for c in characters)
    if garbled > len(characters) / 4 or (has_drawing and len(characters) < _FEW_CHARACTERS):
        return True
    covered = sum(width * height for width, height in map(_size, images))
    return len(characters) < _STAMP_CHARACTERS and bool(covered > page.get_width() * page.get_height() / 2)


def _bounds(drawn: Any) -> Bounds:
    """On the page. PDFium gives an object's bounds within the form that holds it."""
    bounds: Bounds = drawn.get_bounds()
    while (drawn := drawn.container) is not None:
        bounds = drawn.get_matrix().on_rect(*bounds)
    return bounds


def _size(drawn: Any) -> tuple[float, float]:
    left, bottom, right, top = _bounds(drawn)
    return right - left, top - bottom


def _has_figure(drawn: list[Any]) -> bool:
    """Whether more is drawn than rules, white boxes and one frame or background."""
    shapes = (one for one in drawn if min(_size(one)) > _THICKEST_RULE and not _is_white(one))
    return any(place or raw.FPDFPath_CountSegments(shape) not in (4, 5) for place, shape in enumerate(shapes))


def _is_white(path: Any) -> bool:
    fill, is_stroked, colour = ctypes.c_int(), ctypes.c_int(), [ctypes.c_uint() for _ in "rgba"]
    is_known = raw.FPDFPath_GetDrawMode(path, fill, is_stroked) and raw.FPDFPageObj_GetFillColor(path, *colour)
    return bool(is_known) and not is_stroked.value and all(one.value == 255 for one in colour[:3])


def _render(page: Any, images: list[Any]) -> Picture:
    from turnkeeper.media.decoder.images import SIDE, check_pixels, encoded

    if (side := max(page.get_size())) > _LONGEST_SIDE:
        raise UnreadableError(f"the page is {side / 72:,.0f} inches long, and the limit is {_LONGEST_SIDE // 72}")
    for image in images:
        check_pixels(*image.get_px_size())
    # PDFium rounds the size up, and one pixel too many would make us scale the page again.
    return encoded(page.render(scale=(SIDE - 0.5) / side).to_pil().convert("RGB"))


def _annotations(pdf: Any, page: Any) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if kind == raw.FPDF_ANNOT_WIDGET:
            yield from _field(pdf.formenv, annotation)
        elif kind not in (raw.FPDF_ANNOT_POPUP, raw.FPDF_ANNOT_LINK) and (
            comment := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        ):
            yield f"[Comment] {comment}"
        raw.FPDFPage_CloseAnnot(annotation)


def _links(pdf: Any, page: Any, textpage: Any) -> Iterator[str]:
    """Those that lead out of the document, unless their text is the URL."""
    place, link, area = ctypes.c_int(), raw.FPDF_LINK(), raw.FS_RECTF()
    while raw.FPDFLink_Enumerate(page, place, ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and (length := raw.FPDFAction_GetURIPath(pdf, action, None, 0)) > 1:
            raw.FPDFAction_GetURIPath(pdf, action, buffer := ctypes.create_string_buffer(length), length)
            raw.FPDFLink_GetAnnotRect(link, area)
            (left, right), (bottom, top) = sorted((area.left, area.right)), sorted((area.bottom, area.top))
            label = " ".join(textpage.get_text_bounded(left, bottom, right, top).split())
            if (url := buffer.value.decode(errors="replace")) not in label:
                yield f"[Link] {label}: {url}" if label else f"[Link] {url}"


def _field(form: Any, widget: Any) -> Iterator[str]:
    if form is None:  # merging PDFs often keeps the fields and loses the form
        name, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
    else:
        name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
        if raw.FPDFAnnot_GetFormFieldType(form, widget) in _BOXES:
            value = f"checked ({value})" if raw.FPDFAnnot_IsChecked(form, widget) else ""
    if value:
        yield f"[Field] {name}: {value}"


def _string(getter: Callable[..., int], *arguments: object) -> str:
    length = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(length)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), length)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
