"""Answers that look like arithmetic and are not: times, dates, scores, ranges, phone numbers and identifiers."""

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.grading.notation import DECIMAL

_MONTHS = "january february march april may june july august september october november december"
_MONTH = "(?i:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS.split()) + r"|sept)\b\.?"
_DAY, _YEAR = r"\d\d?(?!\d)(?:st|nd|rd|th)?", r"(?:,?\s++\d{4}(?!\d))?"
DATE = rf"\b{_MONTH}\s++{_DAY}{_YEAR}|{_DAY}\s++(?:of )?(?=[A-Z]){_MONTH}{_YEAR}|(?:\d{{4}}年)?\d\d?月\d\d?[日号]"
HALF_OF_DAY = r"\s*+(?i:([ap])\.? ?m\b\.?|o'clock)"
_TIME = re.compile(rf"(\d\d?)(?:\s*:\s*([0-5]\d))?(?::([0-5]\d))?(?:{HALF_OF_DAY})?")
_RANGE = re.compile(rf"{DECIMAL}(?:\s*+(?:--?|~|to)\s*+{DECIMAL})++")
PHONE = r"(?:\+\d++ )?\(\d{3}\) ?\d{3}-\d{4}"
_CODE = re.compile(rf"{DECIMAL}(?:(?:--?|~| to ){DECIMAL})++|\d++(?:[./]\d++){{2,}}|{PHONE}")
_IDENTIFIER = re.compile(r"(?=.*(?:[a-zA-Z]\d|[A-Z]{2}-\d|[A-Z]-\d{3}|\d-[A-Z]{2}))[a-zA-Z\d]++(?:-[A-Z\d]++)*+")


def is_date(text: str) -> bool:
    return _date(text) is not None


def _date(text: str) -> tuple[int, ...] | None:
    """The year if there is one, the month and the day. 01/05/2024 may be either of two days, and so is no date."""
    numbers = [int(number) for number in re.findall(r"\d{1,4}", text)]
    if re.fullmatch(DATE, text):
        if name := re.search(_MONTH, text):
            return *numbers[1:], [month[:3] for month in _MONTHS.split()].index(name[0][:3].lower()) + 1, numbers[0]
        return tuple(numbers)
    if re.fullmatch(r"\d{4}([-/.])\d\d?\1\d\d?", text):
        return tuple(numbers)
    if re.fullmatch(r"\d\d?([-/.])\d\d?\1\d{4}", text) and (max(numbers[:2]) > 12 or numbers[0] == numbers[1]):
        return numbers[2], *sorted(numbers[:2])
    return None


def _same_time(a: re.Match[str], b: re.Match[str]) -> bool:
    """The same reading of a clock, where one may leave out a.m. or p.m., or use 24 hours."""
    hours = {int(t[1]) % 12 + 12 * (t[4] in "pP") if t[4] else int(t[1]) for t in (a, b)}
    same_hour = len(hours) == 1 or (int(a[1]) == int(b[1]) and not (a[4] and b[4]))
    return same_hour and all(int(a[part] or 0) == int(b[part] or 0) for part in (2, 3))


def same_moment(gold: str, answer: str) -> bool | None:
    """The verdict if either is a date or both are times, and otherwise None."""
    if any(dates := [_date(gold), _date(answer)]):
        return dates[0] == dates[1]
    a, b = (_TIME.fullmatch(re.sub(r"(?i)^(?:12(?::00)? )?noon$", "12 pm", text)) for text in (gold, answer))
    return _same_time(a, b) if a and b else None


def same_code(gold: str, answer: str) -> bool | None:
    """The verdict if either is numbers joined by marks, or an identifier, and otherwise None."""
    if _IDENTIFIER.fullmatch(gold):
        return gold.casefold() == re.sub(r"[\s_{}]", "", answer).casefold()
    in_gold = bool(_CODE.fullmatch(gold) or _RANGE.fullmatch(gold))
    # With spaces, an answer such as 10 - 4 is a subtraction unless the gold answer is a range too.
    if in_answer := bool(_CODE.fullmatch(answer) or (in_gold and _RANGE.fullmatch(answer))):
        numbers = [re.findall(r"\d+(?:\.\d+)*", re.sub(r"\b0(?=\d\b)", "", text)) for text in (gold, answer)]
        return in_gold and numbers[0] == numbers[1]
    return False if in_gold or in_answer else None
