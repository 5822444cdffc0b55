"""Finding the values in a sentence, each of them whole: 49π is not 49, and (4, 11) is not 11."""

from typing import NamedTuple

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.grading.literals import DATE, HALF_OF_DAY, PHONE
from ctrlcot.grading.notation import CURRENCY, DECIMAL, GROUPED, UPRIGHT, inside, latex
from ctrlcot.grading.units import IN_PROSE, OPERATIVE

_SPACE = r"[^\S\n]*+"
_OPERATORS = r"(?:times|cdot|div|pm|mp|le|ge|ne|in|cup|approx)(?![a-zA-Z])"
_COMMAND = rf"\\(?!{_OPERATORS}|(?:R|r|Longr)ightarrow|implies|therefore|to\b|begin|end|.?dots)[a-zA-Z]++"
_LETTER = r"(?<![a-zA-Z'])(?:[a-zA-Z]|(?<=\d)[a-z]{2}(?=[-+^]))(?![a-zA-Z'])"
# Brackets that hold a word are an aside, and no mathematics.
_GROUP = r"\\?[(\[{]" + inside(r"(\[{", r")\]}", r"\\[a-zA-Z]++|[a-zA-Z]{1,2}+(?![a-zA-Z])|[-+*/^_=<>|,.:!%°$\\\d ]")
_ATOM = (
    rf"(?:{CURRENCY} ?-?)?(?:{GROUPED}(?:\.\d++)?|\d++(?:\.\d++){{2,}}|(?:(?<![\w.])|(?=\d)){DECIMAL})"
    rf"|\\begin\{{.matrix\}}(?s:.*?)\\end\{{.matrix\}}|{_COMMAND}(?: (?=[\d\\]|[b-z]\b))?|{_GROUP}[)\]}}]|{_LETTER}"
)
_TERM = rf"(?:{_ATOM})(?:[\^_°%]|!(?= ?[-+*/=]| [a-z])| (?={_COMMAND}|[b-z]\^)|{_ATOM})*+"
_SIGN = rf"(?:(?<![a-zA-Z\d)\]}}])[-+](?: (?=\\))?|\\pm{_SPACE})"
_OPERATOR = rf"(?:[-+*/<>~]|&?=|\\{_OPERATORS}|(?<=\d )x(?= \d))"
_JOINT = rf"{_SPACE}{_OPERATOR}{_SPACE}(?:[-+] ?|\\pm{_SPACE})?|(?<=\d)(?::| : | to )(?=\d)"
_BOUND = rf"(?:(?:more|less|greater|fewer) than |(?<=\S )[<>] ?|\\[lgn]e\b{_SPACE})"
_DANGLING = r" ?(?:[-+/]|\\times|\\cdot|\\div)\s*+\Z"
# The last line passes over what only looks like a value, such as the exponent of units^2.
_VALUE = re.compile(
    rf"(?P<value>{DATE}|{PHONE}|{_BOUND}?{_SIGN}?{_TERM}(?:(?:{_JOINT}){_TERM})*+"
    rf"(?P<unit>{HALF_OF_DAY}|{IN_PROSE}|[ -](?!or|not)(?:{OPERATIVE})\b|{_DANGLING})?)"
    r"|\\[a-zA-Z]++|[\^_]\{[^{}]*+\}|[a-zA-Z]{2,}+\d++"
)
_BETWEEN = re.compile(rf"{_SPACE}(?:,?{_SPACE}(?:and|or)|或者?|和|または|(?P<comma>,)|(?P<none>)){_SPACE}")
_NO_ANSWER = re.compile(r"(?i)(?:\b(?:steps?|equation|figure|part|not|rather than|instead of)|不是) ?$")
_CIRCUMSTANCE = re.compile(r"(?i)\b(?:after|over|during|across|for|in|with)(?: the| all)? $")
_LEAD_IN = re.compile(r"(?i)[\W_]*+(?:(?:about|approximately|exactly|therefore|thus|indeed|still|just|约|約)\W*+)?")


class Value(NamedTuple):
    text: str
    leads: bool  # whether the text opens with it
    aside: bool  # whether it gives a circumstance, as in "after 3 days"


def _own(found: re.Match[str]) -> str:
    """The value with its unit. Of a calculation, only the result."""
    text = re.sub(r"^[^a-zA-Z]*=\s*", "", found[0].replace("&=", "="))
    # In a sentence, 84m^2 and "5m long" are lengths.
    if re.fullmatch(r"[\d.,]++m\^\{[23]\}", text) or re.match(r"[\d.,]++[mg] [a-z]", found.string[found.start() :]):
        return re.sub("[mg]", r" \g<0>", text)
    return text.replace(UPRIGHT, " ").strip()


def values(text: str) -> list[Value]:
    """The numbers, formulas and dates of a text, in order. Those that are listed together make one value."""
    text = latex(text)
    listed: list[list[re.Match[str]]] = []
    for found in _VALUE.finditer(text):
        if not re.search(r"\d|\\(?:pi|infty|sqrt|frac)", found["value"] or ""):
            continue
        if _NO_ANSWER.search(text[: found.start()][-15:]) or re.match(".?[あ当]たり", text[found.end() :]):
            continue
        gap = listed and _BETWEEN.fullmatch(text, listed[-1][-1].end(), found.start())
        # "On day 3, 12 remain" and "3 + 4 = 7 and 7 * 2 = 14" are no lists, but "2 hours 30 minutes" is.
        if (
            not gap
            or (
                gap["comma"]
                and len(listed[-1]) == 1
                and re.match(r" (?!and|or)[a-z]|[^\W\x00-\x7f]", text[found.end() :])
            )
            or (gap["none"] is not None and not (found["unit"] and listed[-1][-1]["unit"]))
            or any(re.match(r"[^=]*(?<![_{])\d[^=]*=", part[0]) for part in (found, listed[-1][-1]))
        ):
            listed.append([])
        listed[-1].append(found)
    return [
        Value(
            (" or " if " or " in text[parts[0].start() : parts[-1].end()] else ", ").join(map(_own, parts)),
            bool(_LEAD_IN.fullmatch(text, 0, parts[0].start())),
            bool(_CIRCUMSTANCE.search(text[: parts[0].start()][-15:])),
        )
        for parts in listed
    ]
