"""The numbers of a list's items, as digits, letters or Roman numerals."""

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9}
_ROMAN |= {"v": 5, "iv": 4, "i": 1}


def numeral(number: int, form: str) -> str:
    """`form` is one of Word's names, such as "upperRoman"."""
    if not 0 < number < 4000 or not form.endswith(("Letter", "Roman")):
        return str(number)
    if form.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        text = ""
        for letters, worth in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
