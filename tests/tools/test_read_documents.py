import base64
import datetime
import io
import json
import re
import struct
import sys

import pytest
from PIL import Image

from tests.media.samples import SCAN, image, pdf, placed, repacked, saved, text
from turnkeeper.tools.protocol import ToolError

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)
W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
M = 'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'


@pytest.fixture
def read(bench):
    async def read(data, name="file", **arguments):
        bench.file(name, data)
        return await bench.call("read_file", path=name, **arguments)

    return read


def opened(picture):
    return Image.open(io.BytesIO(picture.data))


def workbook(*rows):
    import openpyxl

    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


async def test_an_image_is_known_by_its_content(read):
    output = await read(image((2000, 1600)), "chart.txt")
    assert output.text == "[chart.txt: PNG image, 2000 x 1600 pixels.]"
    assert [opened(picture).size for picture in output.images] == [(1568, 1254)]
    assert (await read("GIF89a is a format.", "note.gif", pages=0)).text == "GIF89a is a format."


async def test_a_tall_screenshot_comes_in_parts_at_full_size(read):
    output = await read(image((300, 8000)))
    assert [opened(picture).size for picture in output.images] == [(300, 1568)] * 4
    assert output.text.endswith('[There is more: use pages="5-6".]')


async def test_each_page_of_a_tiff_is_shown(read):
    output = await read(image(kind="TIFF", save_all=True, append_images=[Image.new("RGB", (9, 9), "blue")]))
    assert [opened(picture).getpixel((0, 0)) for picture in output.images] == [(255, 0, 0), (0, 0, 255)]


async def test_a_pdf_is_read_by_page_and_its_scans_are_shown(read):
    data = pdf(text("Tides"), SCAN + " " + text("Filed 3 May"), "", *[SCAN] * 4)
    output = await read(data)
    assert output.text.startswith(
        "[file: PDF, 7 pages.]\n[Page 1]\nTides\n[Page 2, shown as an image]\nFiled 3 May\n[Page 3 is blank.]\n"
    )
    assert output.text.endswith('[Page 6, shown as an image]\n[There is more: use pages="7-7".]')
    assert [opened(picture).getpixel((600, 600)) for picture in output.images] == [(33, 33, 33)] * 4
    chart = await read(data, pages="1", as_images=True)
    assert chart.text.endswith("[Page 1, shown as an image]\nTides") and opened(chart.images[0]).height == 1568


async def test_following_the_notes_gives_every_word_once(read):
    words = [f"w{n:03}" for n in range(330)]
    data = pdf(text(*words[:20]), text(*words[20:130]), text("".join(words[130:320])), text(*words[320:]))
    seen, arguments = "", {}
    while arguments is not None:
        page = (await read(data, cap=800, **arguments)).text
        assert len(page.encode()) <= 800
        seen += re.sub(r"\[.*\]|\s|…", "", page)
        arguments = dict(re.findall(r'(\w+)="?([\d-]+)', page)) if "There is more" in page else None
    assert seen == "".join(words)


async def test_a_pdf_table_that_is_drawn_column_by_column_comes_in_rows(read):
    rows = [("Item", "Qty", "Debit", "Credit"), ("Widget", "2", "100", ""), ("Refund", "1", "", "30")]
    cells = [(50 + 120 * x, 700 - 20 * y, row[x]) for x in range(4) for y, row in enumerate(rows) if row[x]]
    heading, widget, refund = (await read(pdf(placed(*cells)))).text.splitlines()[2:]
    assert [line.split() for line in (heading, widget, refund)] == [list(filter(None, row)) for row in rows]
    assert (heading.index("Debit"), heading.index("Credit")) == (widget.index("100"), refund.index("30"))


async def test_a_pdf_says_what_is_struck_out(read):
    rows = ("Price 120.00 90.00", "Underlined, and long enough to be text", "In a chart", "Not due.")
    words = placed(*((50, 700 - 20 * n, row) for n, row in enumerate(rows)))
    lines = "75.5 702.6 30.6 0.5 re f 50 678.5 48 0.5 re f 20 662.6 300 0.5 re f"
    annotation = "<</Subtype/StrikeOut/Rect[50 638 88 649]/QuadPoints[50 649 88 649 50 638 88 638]>>"
    output = await read(pdf(f"{words} {lines}", page_keys="/MediaBox[0 0 612 792]/Annots[4 0 R]", objects=[annotation]))
    assert output.text.splitlines()[2:] == [*rows, "[Struck out] Not due.", "[Struck out] 120.00"]


@pytest.mark.parametrize("drawn", ["(dcba) Tj", "[(a) 1000 (b) 1000 (c) 1000 (d)] TJ"])
async def test_an_arabic_word_reads_the_same_from_whichever_end_it_is_drawn(read, drawn):
    letters = "/Encoding<</Differences[97/uni0633/uni0644/uni0627/uni0645]>>/FirstChar 97/Widths[500 500 500 500]"
    font = f"/A<</Type/Font/Subtype/Type1/BaseFont/Helvetica{letters}/LastChar 100>>"
    output = await read(pdf(f"BT /A 10 Tf 70 700 Td {drawn} ET", fonts=font))
    assert output.text.splitlines()[2:] == ["\u0633\u0644\u0627\u0645"]


async def test_columns_of_prose_without_spaces_stay_apart(read):
    font = "/BaseFont/STSong-Light"
    glyphs = f"<</Subtype/CIDFontType0{font}/DW 1000/CIDSystemInfo<</Registry(Adobe)/Ordering(GB1)/Supplement 2>>"
    described = "/FontDescriptor<</Flags 6/FontBBox[0 -120 1000 880]/Ascent 880/Descent -120>>>>"
    chinese = f"<</Type/Font/Subtype/Type0{font}/Encoding/UniGB-UCS2-H/DescendantFonts[{glyphs}{described}]>>"
    lines = {
        (x, 700 - 16 * n): f"{side}边这一栏的第{n}行文字比表格的一格长"
        for x, side in ((60, "左"), (320, "右"))
        for n in range(3)
    }
    drawn = " ".join(
        f"BT /C 11 Tf {x} {y} Td <{line.encode('utf-16-be').hex()}> Tj ET" for (x, y), line in lines.items()
    )
    output = await read(pdf(drawn, fonts=f"/C{chinese}"))
    assert output.text.splitlines()[2:] == list(lines.values())


async def test_a_pdf_keeps_its_tables_and_links_and_points_to_what_is_drawn(read):
    rows = [(50, 700, "Date"), (150, 700, "Debit"), (250, 700, "Credit"), (50, 688, "1 May"), (150, 688, "100")]
    rows += [(50, 676, "2 May"), (250, 676, "100"), (250, 664, "late"), (50, 640, "The balance is due. Pay here")]
    prose = [(x, 700 - 12 * n, f"Line {n} of the column at {x}") for x in (50, 320) for n in range(3)]
    words, bars = text("A line that is long enough for its page to count as a page of text."), "9 9 20 50 re f " * 2
    scan = "<</Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</I 3 0 R>>>>/Length 5>>\nstream\n/I Do\nendstream"
    link = "<</Subtype/Link/Rect[48 636 300 650]/A<</S/URI/URI(https://example.com/pay)>>>>"
    pages = (
        placed(*rows) + " 50 697 300 1 re f",
        placed(*prose),
        bars + words,
        f"q 590 0 0 780 0 0 cm /S Do Q {words}",
    )
    keys = "/MediaBox[0 0 612 792]/Annots[5 0 R]"
    output = await read(pdf(*pages, page_keys=keys, objects=[scan, link], xobjects="/S 4 0 R"), pages=0)
    first, heading, debit, credit, wrapped, after, target, *rest = output.text.split("\n")[1:]
    assert (first, after) == ("[Page 1]", "The balance is due. Pay here")
    assert heading.index("Debit") == debit.index("100") and heading.index("Credit") == credit.index("100")
    assert wrapped.index("late") == credit.index("100") and target == f"[Link] {after}: https://example.com/pay"
    assert rest[1:7] == [line for _, _, line in prose]
    assert "[Page 3. Use as_images to see its pictures]" in rest and "[Page 4, shown as an image]" in rest


async def test_a_secret_is_masked_across_lines_and_pages(read, bench):
    key = "sk-invented-Zq7Lm2Xw9Rt4Yv8Bn3Kd6Hs1Pf5Gc0Ja"
    for secret in (key, "correct horse"):
        bench.scanner.add(secret)
    first = text(f"A {key[:12]}", key[12:28] + "-", f"{key[28:]} B correct", "horse C cor rect horse", key[:16])
    output = await read(pdf(first, text(key[16:30], f"{key[30:]} D", key[10:40], "E")))
    assert output.text.endswith("\nA # B # C cor rect horse\n# D\n#\nE".replace("#", "[secret hidden]"))


async def test_filled_fields_and_comments_are_read(read):
    widget = "/Type/Annot/Subtype/Widget/Rect[9 9 99 29]"
    objects = [
        f"<<{widget}/FT/Tx/T(name)/V(Ada)>>",
        f"<<{widget}/FT/Btn/T(paid)/V/Yes/AS/Yes/AP<</N<</Yes 3 0 R>>>>>>",
        f"<<{widget}/FT/Btn/T(late)/V/Off/AS/Off/AP<</N<</Yes 3 0 R>>>>>>",
        "<</Type/Annot/Subtype/Text/Rect[9 9 19 19]/Contents(Check this)>>",
    ]
    keys, form = "/MediaBox[0 0 612 792]/Annots[4 0 R 5 0 R 6 0 R 7 0 R]", "/AcroForm<</Fields[4 0 R 5 0 R 6 0 R]>>"
    output = await read(pdf(text("Form"), page_keys=keys, catalog=form, objects=objects))
    assert output.text.endswith("Form\n[Field] name: Ada\n[Field] paid: checked (Yes)\n[Comment] Check this")


@pytest.mark.parametrize(
    ("options", "why"),
    [({"page_keys": "/MediaBox[0 0 7200000 7200000]"}, "100,000 inches"), ({"pixels": 30_000}, "900 million pixels")],
)
async def test_a_page_that_is_too_large_to_render_says_so(read, options, why):
    output = await read(pdf(SCAN, **options))
    assert why in output.text and not output.images


async def test_word_loses_no_text(read):
    import docx
    from docx.opc.packuri import PackURI
    from docx.opc.part import Part
    from docx.oxml import parse_xml

    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.sections[0].footer.paragraphs[0].text = "Harbour Ltd"
    document.add_heading("Locks", 2)
    for item, style in (("Fill", "List Number"), ("Open", "List Number"), ("Rope", "List Bullet")):
        document.add_paragraph(item, style)
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text, table.cell(0, 2).text, table.cell(1, 2).text = "Boat", "Fee", "4|5"
    document.add_comment(document.add_paragraph("Due").runs, "Really?", author="Ada")
    document.add_picture(io.BytesIO(image()))
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = document.part.relate_to("https://example.com/tides", f"{kinds}/hyperlink", is_external=True)
    notes = f'<w:footnotes {W}><w:footnote w:id="2"><w:p><w:r><w:t>At noon</w:t></w:r></w:p></w:footnote></w:footnotes>'
    part = Part(PackURI("/word/footnotes.xml"), "application/xml", notes.encode(), document.part.package)
    document.part.relate_to(part, f"{kinds}/footnotes")
    box = "<w:txbxContent><w:p><w:r><w:t>Aside</w:t></w:r></w:p></w:txbxContent>"
    control = f"""<w:sdt {W} xmlns:r="{kinds}" xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
        <w:sdtContent><w:p><w:hyperlink r:id="{link}"><w:r><w:t>Tides</w:t></w:r></w:hyperlink>
        <w:del><w:r><w:delText>fall</w:delText></w:r></w:del><w:ins><w:r><w:t>rise</w:t></w:r></w:ins>
        <w:r><w:footnoteReference w:id="2"/><mc:AlternateContent><mc:Choice>{box}</mc:Choice>
        <mc:Fallback>{box}</mc:Fallback></mc:AlternateContent></w:r></w:p></w:sdtContent></w:sdt>"""
    document.element.body.insert(-1, parse_xml(control))
    assert list(filter(None, (await read(saved(document))).text.split("\n"))) == [
        "[file: Word document.]",
        "[Header] Draft",
        "## Locks",
        "1. Fill",
        "2. Open",
        "- Rope",
        "| Boat |  | Fee |",
        "| --- | --- | --- |",
        r"|  |  | 4\|5 |",
        "Due[^c0]",
        "[Picture, not shown]",
        "[Tides](https://example.com/tides)<del>fall</del><ins>rise</ins>[^2] [Text box: Aside]",
        "[Footer] Harbour Ltd",
        "[^2]: At noon",
        "[^c0]: Ada: Really?",
    ]


def math(name, *children, **settings):
    """An element of an equation. A child that is not XML becomes a run."""
    properties = "".join(f'<m:{key} m:val="{value}"/>' for key, value in settings.items())
    content = "".join(one if one.startswith("<") else f"<m:r><m:t>{one}</m:t></m:r>" for one in children)
    return f"<m:{name} {M}>{properties and f'<m:{name}Pr>{properties}</m:{name}Pr>'}{content}</m:{name}>"


EQUATION = math(
    "oMath",
    math("rad", math("deg", "3"), math("e", "8")),
    math("d", math("e", math("m", *(math("mr", math("e", a), math("e", b)) for a, b in ("12", "34"))))),
    math("d", math("e", math("eqArr", math("e", "1"), math("e", "2"))), begChr="{", endChr=""),
    math("d", math("e", math("f", math("num", "n"), math("den", "k"), type="noBar"))),
    math("nary", math("sub", "0"), math("sup", "1"), math("e", math("acc", math("e", "x")))),
    math("d", math("e", math("f", math("num", "1"), math("den", "2"))), begChr="|", endChr="|"),
)
LATEX = (
    r"$\sqrt[3]{8}(\begin{matrix}1 & 2 \\ 3 & 4\end{matrix})\{\begin{aligned}1 \\ 2\end{aligned}"
    r"\binom{n}{k}∫_{0}^{1} \hat{x}|\frac{1}{2}|$"
)


async def test_word_marks_struck_and_hidden_text_and_writes_equations_despite_a_dangling_link(read):
    import docx
    from docx.oxml import parse_xml

    document = docx.Document()
    document.styles["Quote"].font.strike = document.styles["Strong"].font.hidden = True
    price, quote = document.add_paragraph(), document.add_paragraph("old", "Quote")
    price.add_run("1").font.strike = price.add_run("00").font.double_strike = True
    price.add_run(" 80 EUR")
    price.add_run("at least 70", "Strong")
    quote.add_run(" new").font.strike = False
    document.add_paragraph()._p.append(parse_xml(EQUATION))
    dangling = b'<Relationship Id="x" Type="a/header" Target="../NULL"/></Relationships>'
    output = await read(repacked(saved(document), {"word/_rels/document.xml.rels": (b"</Relationships>", dangling)}))
    assert output.text.endswith(f"]\n~~100~~ 80 EUR<hidden>at least 70</hidden>\n\n~~old~~ new\n\n{LATEX}\n")


async def test_powerpoint_numbers_its_lists_and_keeps_struck_text_and_equations(read):
    import pptx
    from pptx.oxml import parse_xml

    deck, drawing = pptx.Presentation(), 'xmlns="http://schemas.openxmlformats.org/drawingml/2006/main"'
    body = deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text_frame._txBody
    inherited = parse_xml(f'<lvl2pPr {drawing}><buAutoNum type="alphaLcParenR"/></lvl2pPr>')
    deck.slide_layouts[1].placeholders[1].text_frame._txBody[1].append(inherited)
    top = '<pPr><buAutoNum type="arabicPeriod" startAt="3"/></pPr><r><t>Fill</t></r>'
    inner = '<pPr lvl="1"/><r><rPr strike="sngStrike"/><t>100</t></r><r><t> 80</t></r>'
    body.extend(parse_xml(f"<p {drawing}>{content}</p>") for content in (top, inner, top, inner, EQUATION, top))
    lines = ["3. Fill", "  a) ~~100~~ 80", "4. Fill", "  a) ~~100~~ 80", LATEX, "3. Fill"]
    assert (await read(saved(deck))).text.split("\n")[2:] == lines


FORMATS = [
    (12.3, '"R$" #,##0.00', "R$ 12.3"),
    (12.5, r"0.0\%", "12.5%"),
    (-5, '0 "kg"', "-5 kg"),
    (-5, '0 "CR";0 "DR"', "-5 DR"),
    (-7.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$-7.5"),
    (1_500_000, '0.0,,"M"', "1500000 (shown as 1.5M)"),
    (1_500_000, '[>999999]0.0,,"M";0', "1500000 (shown as 1.5M)"),
    (1_500_000, "$#,##0,", "$1500000"),
    (1_500_000, "#,##0,", "1500000"),
    (12_345_678, "000-00-0000", "012-34-5678"),
    (1, '"Yes";;"No"', "1 (Yes)"),
    (0.5, "# ?/?", "0.5"),
    (1500, '0"."0,"K"', '1500 (in the format 0"."0,"K")'),
]


async def test_excel_keeps_units_formulas_links_and_what_is_struck_out_or_hidden(read):
    from openpyxl.cell.rich_text import CellRichText, TextBlock
    from openpyxl.cell.text import InlineFont
    from openpyxl.styles import Font
    from openpyxl.worksheet.formula import ArrayFormula

    price = CellRichText(TextBlock(InlineFont(strike=True), "100"), " 80")
    book = workbook(["=B9+30", "a_x000A_b_x005F_x0041_", price, "off", ArrayFormula("E1:F1", "=G2:H2"), 0])
    sheet = book.active
    sheet["A1"].number_format, sheet["D1"].font = "yyyy-mm-dd", Font(strike=True)
    sheet["D1"].hyperlink = "https://example.com/"
    sheet.row_dimensions[1].hidden = sheet.column_dimensions["B"].hidden = True
    for row, (value, number_format, _) in enumerate(FORMATS, 2):
        sheet.cell(row, 1, value).number_format = number_format
    data = repacked(saved(book), {"xl/worksheets/sheet1.xml": (b"B9+30</f>", b"B9+30</f><v>0</v>")})
    assert (await read(data)).text.split("\n")[2:] == [
        "[Hidden columns: B]",
        "Row 1 (hidden) | A: 0 (=B9+30) | B: a<br>b_x0041_ | C: ~~100~~ 80 | D: ~~off~~ | E: =G2:H2"
        " | F: 0 (part of the formula in E1:F1)",
        *(f"Row {row} | A: {shown}" for row, (_, _, shown) in enumerate(FORMATS, 2)),
        "[Link in D1] https://example.com/",
    ]


async def test_excel_shows_cells_as_people_see_them_whatever_size_a_sheet_claims(read):
    from openpyxl.comments import Comment

    book = workbook(["Day", None, "a\nb"], [], [datetime.date(2024, 2, 1), 0.125, 501, 0.1 + 0.2, 9.5, True])
    sheet = book.active
    sheet["B3"].number_format, sheet["C3"].number_format, sheet["E3"].number_format = "0%", "00000", "0.00 [$€-407]"
    sheet.append(["=1+1", "=2+2"])
    sheet["A1"].comment = Comment("Local time", "Ada")
    secret = book.create_sheet("Rates")
    secret.sheet_state, secret["B9000"] = "hidden", 7
    data = repacked(saved(book), {"xl/worksheets/sheet1.xml": (b"A1:F4", b"A1:XFD1048576")})
    data = repacked(data, {"xl/worksheets/sheet1.xml": (b"<f>1+1</f>", b"<f>1+1</f><v>2</v>")})
    assert (await read(data)).text.split("\n") == [
        '[file: Excel workbook, 2 sheets (as pages): 1 "Sheet", 2 "Rates" (hidden).]',
        '[Sheet 1: "Sheet"]',
        "Row 1 | A: Day | C: a<br>b",
        "Row 3 | A: 2024-02-01 | B: 13% | C: 00501 | D: 0.3 | E: 9.5 € | F: TRUE",
        "Row 4 | A: 2 | B: =2+2",
        "[Comment on A1] Local time",
        '[Sheet 2: "Rates" (hidden)]',
        "Row 9000 | B: 7",
    ]


async def test_powerpoint_gives_groups_tables_charts_and_notes(read):
    import pptx
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck, box = pptx.Presentation(), (0, 0, 99, 99)
    second, first = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    deck.element.sldIdLst.append(deck.element.sldIdLst[0])
    first.shapes.title.text, first.notes_slide.notes_text_frame.text = "Traffic", "Speak slowly"
    first.shapes.add_group_shape().shapes.add_textbox(*box).text = "Grouped"
    first.shapes.add_table(1, 2, *box).table.cell(0, 1).text = "Fee"
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Boats", [3, 4.5])
    second.shapes.add_chart(XL_CHART_TYPE.LINE, *box, data)
    second.element.set("show", "0")
    assert (await read(saved(deck))).text == (
        "[file: PowerPoint presentation, 2 slides.]\n[Slide 1]\n# Traffic\nGrouped\n|  | Fee |\n| --- | --- |\n"
        "[Notes] Speak slowly\n[Slide 2, hidden]\n[Chart]\nBoats: May = 3; June = 4.5"
    )


async def test_a_notebook_shows_its_outputs_and_can_be_read_as_json(read):
    outputs = [
        {"output_type": "stream", "text": ["10%\r", "100%\n"]},
        {"output_type": "execute_result", "data": {"text/plain": "<Response object>"}},
        {"output_type": "execute_result", "data": {"text/plain": "<HTML object>", "text/html": "<b>7</b>"}},
        {"output_type": "display_data", "data": {"image/png": base64.b64encode(image()).decode()}},
        {"output_type": "display_data", "data": {"image/png": base64.b64encode(image()[:50]).decode()}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["\x1b[31mline 1\x1b[0m"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": "# Tides"},
        {"cell_type": "code", "source": ["f()"], "outputs": outputs},
    ]
    output = await read(raw := json.dumps({"cells": cells}), "a.ipynb")
    assert "[Cell 1, markdown]\n# Tides\n[Cell 2, code]\n```\nf()\n```\n[Output]\n100%\n" in output.text
    assert "100%\n[Output]\n<Response object>\n[Output]\n<b>7</b>\n" in output.text
    assert output.text.endswith("[This image is not shown: it is damaged.]\n[Error] KeyError: 'a'\nline 1")
    assert [picture.data for picture in output.images] == [image()]
    assert 'encoding="utf-8"' in output.text and (await read(raw, "a.ipynb", encoding="utf-8")).text == raw


def with_a_false_size():
    data = bytearray(repacked(saved(workbook()), {"xl/padding": bytes(1_000_000)}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 10)
    return bytes(data)


ENTITIES = b'<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><a>&b;</a>'
LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<01><01>]"
BAD = {
    "it is encrypted": lambda: pdf("", trailer=LOCK),
    "without a password": lambda: OLE + "EncryptedPackage".encode("utf-16-le"),
    "Convert it to .docx": lambda: OLE,
    "its end is missing": lambda: pdf(text("a"), text("b"))[:-200],
    "it is damaged": lambda: saved(workbook())[:-200],
    "damaged": with_a_false_size,
    "it unpacks to 21 MB": lambda: repacked(saved(workbook()), {"xl/padding": bytes(21_000_000)}),
    "declares entities": lambda: repacked(saved(workbook()), {"xl/workbook.xml": ENTITIES}),
}


@pytest.mark.parametrize("why", BAD)
async def test_a_bad_document_is_refused_with_the_reason(read, why):
    with pytest.raises(ToolError, match=f"^file cannot be read: .*{why}"):
        await read(BAD[why]())


@pytest.mark.parametrize(
    ("data", "arguments", "why"),
    [
        ("text", {"pages": "2"}, "leave pages and as_images out"),
        (pdf(""), {"encoding": "cp1252"}, "leave encoding out"),
        (pdf(""), {"pages": "2-3"}, "it has 1 page"),
        (pdf(""), {"pages": "1,3"}, "one number or one range"),
        (image(), {"offset": 5}, "offset is past the end"),
        (OLE, {"as_images": True}, "only for a PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_argument_that_does_not_apply_is_refused(read, data, arguments, why):
    with pytest.raises(ToolError, match=why):
        await read(data, **arguments)


async def test_a_missing_library_names_the_extra(read, tmp_path, monkeypatch):
    (tmp_path / "pypdfium2.py").write_text("raise ModuleNotFoundError(name='pypdfium2')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(ToolError, match="it needs pypdfium2: install Turnkeeper with the extra `documents`"):
        await read(pdf(""))
