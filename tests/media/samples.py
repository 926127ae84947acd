"""Builds small documents."""

import io
import zipfile

from PIL import Image


def image(size=(40, 20), kind="PNG", colour="red", **options):
    Image.new("RGB", size, colour).save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()


def text(*lines):
    """The content of a PDF page."""
    return "BT /F 6 Tf 7 TL 20 770 Td " + " ".join(f"({line}) '" for line in lines) + " ET"


def placed(*pieces):
    """The content of a PDF page, from the x, the y and the text of each piece."""
    return " ".join(f"BT /F 10 Tf {x} {y} Td ({words}) Tj ET" for x, y, words in pieces)


SCAN = "q 612 0 0 792 0 0 cm /I Do Q"


def pdf(
    *pages, page_keys="/MediaBox[0 0 612 792]", catalog="", trailer="", objects=(), pixels=1, xobjects="", fonts=""
):
    """`objects` are numbered from 4. The image /I is dark, and claims `pixels` on each side."""
    first = 4 + len(objects)
    kids = " ".join(f"{first + 2 * n} 0 R" for n in range(len(pages)))
    scan = f"<</Subtype/Image/Width {pixels}/Height {pixels}/ColorSpace/DeviceGray/BitsPerComponent 8/Length 1>>"
    bodies = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    bodies += [f"{scan}\nstream\n!\nendstream", *objects]
    resources = f"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>{fonts}>>/XObject<</I 3 0 R{xobjects}>>>>"
    for content in pages:
        bodies.append(f"<</Type/Page/Parent 2 0 R/Resources{resources}/Contents {len(bodies) + 2} 0 R{page_keys}>>")
        bodies.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    data, table = "%PDF-1.7\n", f"xref\n0 {len(bodies) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(bodies, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer\n<</Size {len(bodies) + 1}/Root 1 0 R{trailer}>>\nstartxref\n{len(data)}\n%%EOF\n"
    return (data + table + end).encode()


def repacked(data, changes):
    """`changes` maps a member's name to its new content, or to a pair of the bytes to replace and their replacement."""
    with zipfile.ZipFile(io.BytesIO(data)) as old:
        members = {name: old.read(name) for name in old.namelist()}
    for name, change in changes.items():
        assert isinstance(change, bytes) or change[0] in members[name]
        members[name] = change if isinstance(change, bytes) else members[name].replace(*change)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in members.items():
            new.writestr(name, content)
    return packed.getvalue()
