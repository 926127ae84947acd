"""An Office equation as LaTeX. Symbols stay in Unicode."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

MATH = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_Inline = Callable[[Element], str]
_ACCENTS = {"\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar"}
_ACCENTS |= {"\u203e": "bar", "\u0307": "dot", "\u0308": "ddot", "\u030c": "check", "\u20d7": "vec"}
_BRACKETS = {"{": r"\{", "}": r"\}"}
_OFF = ("0", "false", "off")


def latex(element: Element, inline: _Inline) -> str | None:
    """None if the element is not a structure of an equation. `inline` gives the text of any element."""
    if not element.tag.startswith(MATH):
        return None

    def each(name: str, parent: Element = element) -> list[str]:
        return [inline(child) for child in parent.iterfind(MATH + name)]

    match element.tag.removeprefix(MATH):
        case "oMathPara":
            return "\n".join(filter(None, map(inline, element)))
        case "oMath":
            return f"${text}$" if (text := "".join(map(inline, element)).strip()) else ""
        case "m":
            rows = [" & ".join(each("e", row)) for row in element.iterfind(f"{MATH}mr")]
            return _rows("matrix", rows)
        case "eqArr":
            return _rows("aligned", each("e"))
        case "d":
            return _delimited(element, inline)
        case name:
            return _structure(name, element, lambda argument: "".join(each(argument)))


def _structure(name: str, element: Element, part: Callable[[str], str]) -> str | None:
    match name:
        case "f" if _setting(element, "type") == "noBar":
            return rf"{{{part('num')} \atop {part('den')}}}"
        case "f":
            return rf"\frac{{{part('num')}}}{{{part('den')}}}"
        case "rad":
            degree = "" if _is_on(element, "degHide") else part("deg")
            return rf"\sqrt{f'[{degree}]' if degree else ''}{{{part('e')}}}"
        case "sSub" | "sSup" | "sSubSup":
            return _grouped(part("e")) + _scripts(part("sub"), part("sup"))
        case "sPre":
            return f"{{}}{_scripts(part('sub'), part('sup'))}{_grouped(part('e'))}"
        case "nary":
            limits = ("" if _is_on(element, f"{limit}Hide") else part(limit) for limit in ("sub", "sup"))
            return f"{_setting(element, 'chr', '∫')}{_scripts(*limits)} {part('e')}"
        case "func":
            return f"{part('fName')} {_grouped(part('e'))}"
        case _:
            return _decorated(name, element, part)


def _decorated(name: str, element: Element, part: Callable[[str], str]) -> str | None:
    match name:
        case "limLow" | "limUpp":
            return rf"\{'under' if name == 'limLow' else 'over'}set{{{part('lim')}}}{{{part('e')}}}"
        case "acc":
            mark = _setting(element, "chr", "\u0302")
            command = _ACCENTS.get(mark) or f"overset{{{mark}}}"
            return rf"\{command}{{{part('e')}}}"
        case "bar":
            return rf"\{_side(element)}line{{{part('e')}}}"
        case "groupChr":
            return rf"\{_side(element)}set{{{_setting(element, 'chr', '⏟')}}}{{{part('e')}}}"
        case "borderBox":
            is_struck = any(_is_on(element, f"strike{way}") for way in ("H", "V", "BLTR", "TLBR"))
            return rf"\{'cancel' if is_struck else 'boxed'}{{{part('e')}}}"
        case "phant" if _setting(element, "show") in _OFF:
            return rf"\phantom{{{part('e')}}}"
        case _:
            return None


def _delimited(element: Element, inline: _Inline) -> str:
    defaults = {"begChr": "(", "sepChr": "|", "endChr": ")"}
    opening, separator, closing = (_setting(element, name, default) for name, default in defaults.items())
    content = [child for child in element.iterfind(f"{MATH}e/*") if not child.tag.endswith("Pr")]
    if opening + closing == "()" and len(content) == 1 and _setting(content[0], "type") == "noBar":
        return r"\binom" + "".join(f"{{{inline(one)}}}" for one in content[0] if not one.tag.endswith("Pr"))
    items = map(inline, element.iterfind(f"{MATH}e"))
    return _BRACKETS.get(opening, opening) + separator.join(items) + _BRACKETS.get(closing, closing)


def _rows(environment: str, rows: list[str]) -> str:
    return rf"\begin{{{environment}}}" + r" \\ ".join(rows) + rf"\end{{{environment}}}"


def _scripts(below: str, above: str) -> str:
    return (f"_{{{below}}}" if below else "") + (f"^{{{above}}}" if above else "")


def _grouped(text: str) -> str:
    return text if len(text) == 1 else f"{{{text}}}"


def _side(element: Element) -> str:
    return "over" if _setting(element, "pos") == "top" else "under"


def _setting(element: Element, name: str, default: str = "") -> str:
    found = element.find(f"{element.tag}Pr/{MATH}{name}")
    return default if found is None else found.get(f"{MATH}val", "")


def _is_on(element: Element, name: str) -> bool:
    return _setting(element, name, "0") not in _OFF
