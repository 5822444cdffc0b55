"""Numbers as spreadsheets and word processors leave them."""

import re
from collections.abc import Iterable
from decimal import Decimal

_NUMBER = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE][-+]?\d\d?)?")
_THIN_SPACE = re.compile(r"(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))")
_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_UNIT = r"[-+]?[$€£]?\s?(?:%s)(?:[eE][-+]?\d+)?\s?(?:[%%€$£]|[^\W\d]{1,5})?"
_EITHER_WAY = re.compile(_UNIT % r"[1-9]\d{0,2}([.,])\d{3}")
_POINT = re.compile(_UNIT % rf"\d+\.\d+|{_GROUPED % ','}(?:\.\d+)?")
_COMMA = re.compile(_UNIT % rf"\d+,\d+|{_GROUPED % '[. ]'}(?:,\d+)?")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def in_plain_digits(text: str) -> str:
    """1.25E+03, 1,250, 01250 and 1250.0 are one answer, in any script, and the model must be shown it as one."""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    number = text if text.isascii() else _THIN_SPACE.sub("", text).replace("−", "-").replace("–", "-")
    if not _NUMBER.fullmatch(number):
        return text
    return re.sub(r"\.0+$", "", format(Decimal(number.replace(",", "")), "f"))


def with_decimal_point(text: str) -> str:
    """A number that was written with a decimal comma, and perhaps with points or spaces between its thousands."""
    number = _THIN_SPACE.sub(" ", text).replace("−", "-")
    return re.sub(r"(?<=\d)[. ](?=\d{3})", "", number).replace(",", ".") if _COMMA.fullmatch(number) else text


def shows_decimal_points(texts: Iterable[str]) -> bool:
    """Whether any of a column's numbers can only be read with a decimal point, as 3.5 and 1,234,567 can."""
    return any(_POINT.fullmatch(text) and not _EITHER_WAY.fullmatch(text) for text in texts if not text.isdecimal())


def doubt(text: str, delimiter: str, points: bool) -> str | None:
    """What else a spreadsheet's cell could mean. `points` says that its column is known to have decimal points."""
    if text.isdecimal():
        return None
    number = text.replace("−", "-")
    if either := _EITHER_WAY.fullmatch(number):
        # Where the comma is the decimal mark, spreadsheets put semicolons or tabs between cells.
        unsure = not points and (delimiter == ";" or (delimiter != "," and either[1] == ","))
        return "could have a decimal mark or a thousands mark" if unsure else None
    if _COMMA.fullmatch(_THIN_SPACE.sub("" if "," not in number else " ", number)) and not _POINT.fullmatch(number):
        return "could be a decimal or a list" if "," in number else "could have marks between its thousands"
    if re.fullmatch(r"\(\$?[\d.]+\)|[\d.]+-", number):
        return "could be a negative number"
    if re.fullmatch(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d", number):
        return "could be a fraction that a spreadsheet took for a date"
    return None
