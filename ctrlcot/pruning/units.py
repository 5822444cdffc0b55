"""Whole units: the words, numbers and formulas that formula-safe pruning and the hard limit never cut into.

Each rule names a stretch of text that must stay together, and stretches that overlap become one unit. Where a rule is
in doubt it joins: a unit that is too large costs a little choice, and one that is too small can change a number.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

import regex

from ctrlcot.pruning.words import ATTACHED, DELIMITED, MARK, NO_PROSE, SPACELESS, Span, spans

_GAP = r"[\p{Zs}\t]"
_NUMERAL = r"[\d\p{Numeric_Type=Numeric}]"
# A character that holds on to its neighbours. Chinese numerals do. Other spaceless letters do not, nor does the
# punctuation that is written with no space after it, unless it stands between digits.
_LOOSE = rf"[\s{SPACELESS}[[\p{{Term}}\p{{Ps}}\p{{Pe}}]--[\x00-\x7f⌈⌉⌊⌋⟨⟩]]“”„«»—་\u200b]"
_SOLID = rf"(?:[^{_LOOSE}]|{_NUMERAL}|(?<=\d)\p{{P}}(?=\d))"
_RUN = regex.compile(rf"(?V1){_SOLID}++")
# A run without the quotation marks, brackets, emphasis and sentence punctuation around it.
_CORE = regex.compile(r"""(?:[^(\["'\u2018*`.,:;?]|\.(?=\d))(?:.*(?:[^)\]"*`.,:;?]|(?<=\d)"))?""")

_PREFIX = r"[√∛∑∏∫∂∇¬∠∞]"
# These are not always operators between two values: they are also signs, dashes, bullets and emphasis.
_SIGN = r"[-−–\uff0d+±∓*·/~|]"
_FUNCTION = r"(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|gcd|lcm|lim|det|mod|pi|d[xyzt])"
# A variable is a letter that stands alone. "a" and "I" are more often words.
_NAME = rf"(?<![\p{{Latin}}\p{{Greek}}'’])(?:[[a-zA-Z\p{{Greek}}]--[aAI]]|{_FUNCTION})(?![\p{{Latin}}\p{{Greek}}'’])"
_VALUE = rf"(?:[\p{{N}}\p{{Sc}}%‰٪\uff05°℃℉⌈⌉⌊⌋{_PREFIX}]|\\[a-zA-Z]++|{_NAME})"
_VALUE_END = rf"(?:{_VALUE}|[)\]}}|\u2032]|(?<=[\d)]|{_NAME})[!'])"
_VALUE_START = rf"(?:[(\[{{|]{{0,4}}+[-−+±.\\]?{_VALUE})"
_INFIX = (
    rf"(?:[[\p{{Sm}}^]--{_SIGN}--{_PREFIX}]|!=|\\(?:times|cdot|div|pm|[lgn]eq?|approx|equiv|to|in|cup|cap)(?![a-zA-Z]))"
)
_OPERATOR = rf"(?:{_INFIX}|[-−–\uff0d+±∓*·/]|(?<={_GAP})x\b)"
_WORD = rf"(?:{_GAP}?[\p{{L}}\p{{M}}]{{1,20}}+(?:/\p{{L}}++)?)"
_MEASURE = r"(?i:thousand|[mb]illion|trillion|percent|[ap]\.?m|[kcm]m|[km]g|ml|mph|ft|lbs?|oz)(?![a-z])|[万萬亿億千百]"
_STEM = rf"[{SPACELESS}--\p{{Hiragana}}]"
_BONDS = [
    regex.compile(f"(?V1){pattern}")
    for pattern in (
        # An operator holds what is on each side of it. The last character is left for the next match.
        rf"(?:\S{_GAP}*+)?{_INFIX}{_GAP}*+(?=(?P<last>\S)?)",
        rf"\S{_GAP}++(?:{_SIGN}++|:){_GAP}++(?=(?P<last>\S))",
        # 5 apples +3, 4 boxes x 6, and terms that are words or capitals: 2 *cost, = ab -3 and AB +CD
        rf"{_VALUE_END}{_WORD}{{0,3}}{_GAP}*+{_OPERATOR}(?={_GAP}*+(?P<last>{_VALUE_START}))",
        rf"(?:{_VALUE_END}|\b(?:a|[A-Z]++)|(?<={_OPERATOR}{_GAP}?)\p{{L}}++|\w(?={_GAP}?[+/·]))"
        rf"(?:{_GAP}{_OPERATOR}|{_OPERATOR}{_GAP})(?=(?P<last>[\w(\\]|{_VALUE_START}))",
        # Values side by side, as in 80 000, 1 1/2, 19,50 $, 2 π r and sin x. The numbers of a list are not one.
        rf"{_VALUE_END}(?!(?<=\d){_GAP}(?!0|\d{{3}}\b|\d++[/\u2044])\d++(?!\w))"
        rf"{_GAP}{{1,2}}+(?=(?P<last>{_VALUE_START}))",
        # A number with the word that scales or counts it, and one that is spelt in Chinese or Korean
        rf"\d(?:{_GAP}?(?:{_MEASURE})|{SPACELESS})",
        rf"{_NUMERAL}(?:点|分之|分の|[억만천] )(?=(?P<last>{_NUMERAL}))",
        # An ellipsis, and a fraction with no braces
        r"\d?\.{2,}+|\\[dt]?frac \w \w",
        # Japanese inflects in hiragana, which the dictionary parts from the stem.
        rf"{_STEM}{ATTACHED}*+\p{{Hiragana}}{{1,12}}",
    )
]
_BRACKET = regex.compile(r"\\begin\{[^{}\s]*+\}|\\end\{[^{}\s]*+\}|\\[()\[\]\\]|[{}()\[\]⌈⌉⌊⌋⟨⟩\uff08\uff09\n]")
_PROSE = regex.compile(rf"(?V1)(?<![\\\p{{L}}])(?!{_FUNCTION}\b)\p{{L}}[\p{{L}}\p{{M}}]{{2}}|{SPACELESS}")
_OPERAND_AFTER = regex.compile(rf"(?V1)(?r)(?:[a-zA-Z\d)!_]|{_INFIX}{_GAP}*|{_VALUE_END}{_GAP}*{_SIGN}{_GAP}*)")
_OPERAND_BEFORE = regex.compile(rf"(?V1)[a-zA-Z\p{{N}}(!]|{_GAP}*+(?:{_INFIX}|{_SIGN}{_GAP}*+{_VALUE_START})")
_LONGEST_BRACKET, _LONGEST_NAME = 300, 4  # characters
_CHARACTER = regex.compile(f"(?V1){_STEM}")
_MATHEMATICS = regex.compile(r"(?V1)[[\p{N}\p{Sm}\\^{]--[|~]]|\$.+\$")
# A lone dollar sign opens a formula, and not a price, if no word of prose follows it.
_OPENING = regex.compile(rf"\\[(\[]|\\begin\b|\\?\{{|\$\$|(?<!\\)\${NO_PROSE}\Z")
_MARK = regex.compile(MARK)


def groups(text: str) -> Iterator[Span]:
    """Pairs of braces, LaTeX environments, and the brackets of a formula, but not those of an aside in prose."""
    braces: list[int] = []
    environments: list[int] = []
    brackets: list[int] = []
    for found in _BRACKET.finditer(text):
        sign, (start, end) = found[0], found.span()
        if sign == "\n":
            brackets.clear()
        elif sign == "{" or sign.startswith("\\begin"):
            (braces if sign == "{" else environments).append(start)
        elif sign == "}" or sign.startswith("\\end"):
            if opened := braces if sign == "}" else environments:
                yield opened.pop(), end
        elif sign in "([⌈⌊⟨\uff08":
            brackets.append(start)
        # Any kind closes any other, as in the interval [1, 3).
        elif len(sign) == 1 and brackets and end - (first := brackets.pop()) < _LONGEST_BRACKET:
            operand = _OPERAND_AFTER.match(text, 0, first) or _OPERAND_BEFORE.match(text, end)
            if operand or not _PROSE.search(text, first, end):
                yield first, end


def _enclosed(text: str) -> list[Span]:
    return [*(found.span() for found in DELIMITED.finditer(text)), *groups(text)]


def _stretches(text: str, places: list[Span]) -> Iterator[Span]:
    """What must stay together in a text that has no marks."""
    yield from _enclosed(text)
    for run in _RUN.finditer(text):
        if core := _CORE.search(text, *run.span()):
            yield core.span()
    for bond in _BONDS:
        for found in bond.finditer(text):
            yield found.start(), max(found.end(), found.end("last") if "last" in bond.groupindex else 0)
    # A name that the dictionary lacks falls apart into a few single characters.
    for single, own in groupby(places, lambda place: bool(_CHARACTER.fullmatch(text, *place))):
        if single and len(row := list(own)) == row[-1][1] - row[0][0] <= _LONGEST_NAME:
            yield row[0][0], row[-1][1]


def unit_spans(text: str) -> list[Span]:
    """The text's words, with those that belong together merged. A model's mark is always a unit of its own."""
    found: list[Span] = []
    edges = [0, *(edge for mark in _MARK.finditer(text) for edge in mark.span()), len(text)]
    for index, (offset, stop) in enumerate(pairwise(edges)):
        part = text[offset:stop]
        places = spans(part)
        for start, end in sorted([*places, *(() if index % 2 else _stretches(part, places))]):
            if found and offset + start < found[-1][1]:
                found[-1] = found[-1][0], max(found[-1][1], offset + end)
            else:
                found.append((offset + start, offset + end))
    return found


def is_formula(unit: str) -> bool:
    """Whether a unit is a number or a formula, and not a word."""
    return bool(_MATHEMATICS.search(unit))


def finished(text: str) -> str:
    """A text that was cut off, without the formula that it had begun in its last paragraph and not closed."""
    closed = bytearray(len(text))
    for start, end in _enclosed(text):
        closed[start:end] = b"\1" * (end - start)
    last = max(text.rfind("\n\n"), 0, *(mark.end() for mark in _MARK.finditer(text)))
    opening = next((found.start() for found in _OPENING.finditer(text, last) if not closed[found.start()]), len(text))
    return text[: max((end for _, end in unit_spans(text) if end <= opening), default=0)]
