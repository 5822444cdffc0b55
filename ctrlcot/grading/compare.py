"""Whether two mathematical answers are the same. Their structure is compared here, and what is left by algebra."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple, TypeVar

import regex as re  # Before Python 3.11.5, re misreads a possessive quantifier on a group.

from ctrlcot.grading.literals import same_code, same_moment
from ctrlcot.grading.notation import DECIMAL, GROUPED, inside, latex
from ctrlcot.grading.units import compatible, quantity

T = TypeVar("T")
Algebra = Callable[[str, str], bool]

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve "
    "thirteen fourteen fifteen sixteen seventeen eighteen nineteen twenty"
)
NUMBER_WORDS = {word: str(number) for number, word in enumerate(_COUNTING.split())}
_INNER = inside(r"(\[{", r")\]}")
_LISTED = r",\s*+(?:and|or)\b|[,;]|(?<![a-zA-Z])(?:and|or)(?![a-zA-Z])|或者?|和|または|と"
_NAME = r"(?:[a-zA-Z]|\\[a-z]++)(?:_\w|_\{[^{}]*+\})?(?:\([a-z]\))?"
_NAMED = re.compile(rf"({_NAME}|[A-Z]{{2,3}}|\(\s*{_NAME}(?:\s*,\s*{_NAME})+\s*\))\s*+(?:=|\\in\b)\s*+([^=]+)")
_RELATION = r"<|>|\\(?:le|ge|ne)(?![a-zA-Z])"
_RATIONAL = re.compile(
    rf"([-+]?)(?:({DECIMAL})(?:(?:\\times|\\cdot|\*)10\^\{{(-?\d{{1,3}})\}})?"
    rf"|(\d*+)\\frac\{{(-?\d++)\}}\{{(0*+[1-9]\d*+)\}}|(\d++)/(0*+[1-9]\d*+))"
)
# These say nothing about the value: an option's label, as in (E) 42, "for all x", and a closing full stop.
_ASIDE = re.compile(r"^\([A-J]\)\s++(?=[-\d\\$])|,?\s+for all\s.*|(?<!\.)\.$")
_OPERATION = re.compile(
    r"(?<=[\w)}])\s*+(?:[-+^!]|(?:\*|\\times|\\cdot)(?!\s*+(?:\\sqrt|\\pi|[a-z])))"
    r"|\\(?!frac|pi|infty|times|cdot|le\b|ge\b|ne\b|in\b|cup|pm|approx)[a-z]+"
)
_INFINITY = r"\infty"


class Interval(NamedTuple):
    opening: str
    low: str
    high: str
    closing: str


def _squeezed(text: str) -> str:
    """Without white space, unless it keeps two digits apart."""
    return re.sub(r"(?<!\d)\s++|\s++(?!\d)", "", text)


def _split(text: str, separator: str) -> list[str]:
    """The parts between separators that stand outside all brackets, and are no commas of a long number."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(
        rf"{GROUPED}|(?P<opens>[(\[{{]|\\begin)|(?P<closes>[)\]}}]|\\end)|(?P<at>{separator})", text
    ):
        depth += bool(token["opens"]) - bool(token["closes"])
        if token["at"] and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in [*parts, text[start:]]]


def _named(text: str) -> tuple[str, str]:
    """The x and the 3 of x = 3. The name is empty if there is none."""
    found = _NAMED.fullmatch(text)
    return (_squeezed(found[1]), found[2]) if found and len(_split(text, _LISTED)) == 1 else ("", text)


def _paired(golds: Sequence[T], answers: Sequence[T], equal: Callable[[T, T], bool]) -> bool:
    """Whether the two are the same but for their order."""
    if not golds or len(golds) != len(answers):
        return False
    rest = list(answers)
    for gold in golds:
        # A twin is tried first, since it needs no algebra.
        for answer in sorted(rest, key=lambda answer: _squeezed(str(answer)) != _squeezed(str(gold))):
            if equal(gold, answer):
                rest.remove(answer)
                break
        else:
            return False
    return True


def _tuple(text: str) -> tuple[str, list[str]] | None:
    """The brackets and entries of a point, an interval or a column vector."""
    if column := re.fullmatch(r"\\begin\{[pb]matrix\}([^&]+)\\end\{[pb]matrix\}", text):
        return "()", [entry.strip() for entry in column[1].split("\\\\") if entry.strip()]
    if not (found := re.fullmatch(rf"(?:[A-Z](?=\())?([(\[])({_INNER})([)\]])", text)):
        return None
    entries = _split(found[2] if ", " in found[2] else found[2].replace(",", ", "), ",")
    return (found[1] + found[3], entries) if len(entries) > 1 else None


def _items(text: str) -> list[str]:
    """The members of a list or a set, with both values of each ±."""
    if braced := re.fullmatch(rf"\\?\{{({_INNER})\}}", text):
        text = braced[1].removesuffix("\\")
    name, value = _named(text)
    if (names := _tuple(name)) and (point := _tuple(value)) and len(names[1]) == len(point[1]):
        return [f"{name} = {value}" for name, value in zip(names[1], point[1], strict=True)]
    items = []
    # The parts of 2 hours 30 minutes are a list too.
    for item in filter(None, _split(text, rf"{_LISTED}|(?<=[a-z]{{2}})(?<!\\..)\s++(?=\d++\s++[a-z]{{2,}}$)")):
        first, *rest = re.split(r"\\(pm|mp)(?![a-zA-Z])\s*", item, maxsplit=4)
        marks, pieces = rest[::2], rest[1::2]
        # Signs are free of each other, unless a ∓ ties them.
        tied = [tuple("+-"[(mark == "mp") ^ flip] for mark in marks) for flip in (0, 1)]
        for signs in tied if "mp" in marks else product("+-", repeat=len(marks)):
            items.append(first + "".join(sign + piece for sign, piece in zip(signs, pieces, strict=True)))
    return items


def _bounds(text: str) -> tuple[str, list[Interval]] | None:
    """The variable of an inequality such as -3 < x ≤ 8, and the intervals that it allows."""
    sides, signs = _split(text, _RELATION), re.findall(_RELATION, text)
    if len(sides) != len(signs) + 1:
        return None
    if set(signs) <= {">", r"\ge"}:
        sides, signs = sides[::-1], [{">": "<", r"\ge": r"\le"}[sign] for sign in reversed(signs)]
    variables = [re.fullmatch(_NAME, side) and side not in (r"\pi", _INFINITY) for side in sides]
    if signs == [r"\ne"] and variables[0]:
        return sides[0], [Interval("(", f"-{_INFINITY}", sides[1], ")"), Interval("(", sides[1], _INFINITY, ")")]
    if len(sides) == 2 and bool(variables[0]) != bool(variables[1]):
        sides, signs = (
            ([f"-{_INFINITY}", *sides], ["<", *signs]) if variables[0] else ([*sides, _INFINITY], [*signs, "<"])
        )
    elif len(sides) != 3 or not variables[1]:
        return None
    if not set(signs) <= {"<", r"\le"}:
        return None
    return sides[1], [Interval("(["[signs[0] != "<"], sides[0], sides[2], ")]"[signs[1] != "<"])]


def _region(text: str) -> tuple[set[str], list[Interval]] | None:
    """The variables and intervals of a set of real numbers, in any of its notations."""
    if builder := re.fullmatch(r"\\\{\s*[a-z][^|:]*?(?:\||\\mid|:)(.+)\\\}", text):
        text = builder[1].strip()
    names, intervals = set(), []
    for part in _split(text, r"\\cup|\bU\b|(?:,\s*)?\bor\b|或"):
        name, value = _named(part)
        if (pair := _tuple(value)) and len(pair[1]) == 2:
            intervals.append(Interval(pair[0][0], pair[1][0], pair[1][1], pair[0][1]))
        elif (bounds := [_bounds(half) for half in _split(part, r"\band\b")]) and len(bounds) == 1 and bounds[0]:
            name = bounds[0][0]
            intervals += bounds[0][1]
        elif len(bounds) == 2 and bounds[0] and bounds[1] and (name := bounds[0][0]) == bounds[1][0]:
            above, below, *more = sorted(bounds[0][1] + bounds[1][1], key=lambda half: half.high != _INFINITY)
            if more or (above.high, below.low) != (_INFINITY, f"-{_INFINITY}"):
                return None
            intervals.append(Interval(above.opening, above.low, below.high, below.closing))
        else:
            return None
        names.add(name)
    return (names - {""}, intervals) if len(names - {""}) < 2 else None


def _rational(text: str) -> Fraction | None:
    if not (found := _RATIONAL.fullmatch(_squeezed(text))):
        return None
    sign, decimal, exponent, whole, *ratio = found.groups()
    if decimal:
        size = Fraction(decimal) * Fraction(10) ** int(exponent or 0)
    else:
        size = int(whole or 0) + Fraction(*(int(part) for part in ratio if part))
    return -size if sign == "-" else size


def worked_out(gold: str, answer: str) -> bool:
    """Whether the answer leaves no more to calculate than the gold answer does, as 6 * 7 does beside 42."""
    gold, answer = (
        quantity(re.sub(r"\\(?:times|cdot)\s*10\^\{-?\d+\}|\\(?:begin|end)", "", latex(text))).value
        for text in (gold, answer)
    )
    if len(_items(answer)) == 1 and "=" not in gold:
        answer = _split(answer, r"=|\\approx")[-1]
    if gold.lstrip("-").isdecimal() and re.search(r"\\frac|/", answer):
        return False
    return same_moment(gold, answer) or len(_OPERATION.findall(answer)) <= len(_OPERATION.findall(gold))


class Comparison:
    """The rules, from the outside of an answer inwards. Each gives None for answers that are not of its kind."""

    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra

    def __call__(self, gold: str, answer: str) -> bool:
        if _squeezed(gold) == _squeezed(answer):
            return True
        return self._same(*(_ASIDE.sub("", latex(text).strip()).strip() for text in (gold, answer)))

    def _same(self, gold: str, answer: str) -> bool:
        if _squeezed(gold) == _squeezed(answer):
            return bool(gold)
        for rule in (same_moment, self._regions, self._lists, self._equations, self._tuples, self._ratios):
            if (verdict := rule(gold, answer)) is not None:
                return verdict
        return self._quantities(gold, answer)

    def _in_order(self, golds: Sequence[str], answers: Sequence[str]) -> bool:
        return len(golds) == len(answers) and all(map(self._same, golds, answers))

    def _regions(self, gold: str, answer: str) -> bool | None:
        if not re.search(rf"{_RELATION}|\\cup|\bU\b", gold + answer):
            return None
        a, b = _region(gold), _region(answer)
        if not (a and b):
            # Other inequalities are left to algebra, but none is a number.
            return False if (a and _rational(answer) is not None) or (b and _rational(gold) is not None) else None
        return len(a[0] | b[0]) < 2 and _paired(
            a[1], b[1], lambda x, y: (x.opening, x.closing) == (y.opening, y.closing) and self._in_order(x[1:3], y[1:3])
        )

    def _lists(self, gold: str, answer: str) -> bool | None:
        golds, answers = _items(gold), _items(answer)
        if (golds, answers) == ([gold], [answer]):
            return None
        keyed = [_keyed(golds), _keyed(answers)]
        for own, other, items, values in ((gold, answer, answers, keyed[1]), (answer, gold, golds, keyed[0])):
            if (point := _tuple(own)) and len(items) > 1:
                # A point may go without its brackets, but it is no set.
                entries = [point[1], values or items][:: 1 if own is gold else -1]
                return point[0] == "()" and not other.startswith(r"\{") and self._in_order(*entries)
        if bool(keyed[0]) != bool(keyed[1]):
            return self._in_order(keyed[0] or golds, keyed[1] or answers)
        if not keyed[0]:
            # The roots x_1 and x_2 have no order.
            golds, answers = ([re.sub(r"^([a-z])_\{?\d\}?(?=\s*=)", r"\1", i) for i in own] for own in (golds, answers))
        return _paired(golds, answers, self._same)

    def _equations(self, gold: str, answer: str) -> bool | None:
        if len(sides := _split(answer, r"\\approx")) > 1 and r"\approx" not in gold:
            return any(self._same(gold, side) for side in sides if side)
        (name, value), (other, given) = _named(gold), _named(answer)
        if name and other:
            return self._same(value, given) if name == other else None
        if "=" not in gold and len(sides := _split(answer, "=")) > 1:
            return self._same(gold, sides[-1])
        return self._same(value, given) if (name or other) and "=" not in value + given else None

    def _tuples(self, gold: str, answer: str) -> bool | None:
        a, b = _tuple(gold), _tuple(answer)
        if a and b:
            return a[0] == b[0] and self._in_order(a[1], b[1])
        return False if (a or b) and _rational(answer if a else gold) is not None else None

    def _ratios(self, gold: str, answer: str) -> bool | None:
        """6:2 is not 3:1, since it may be a score or a time. But 3:4 is the fraction 3/4."""
        golds, answers = _split(gold, ":"), _split(answer, ":")
        if len(golds) == len(answers):
            return self._in_order(golds, answers) if len(golds) > 1 else None
        other, ratio = sorted((golds, answers), key=len)
        if len(other) > 1 or len(ratio) > 2:
            return False
        fraction = rf"\frac{{{ratio[0]}}}{{{ratio[1]}}}"
        if re.fullmatch(r"[0-5]\d.*", ratio[1]) or other[0].isdecimal():
            return _squeezed(other[0]) in (fraction, "/".join(ratio))
        return self._same(fraction, answer) if ratio is golds else self._same(gold, fraction)

    def _quantities(self, gold: str, answer: str) -> bool:
        if re.search(r"\\(?:sin|cos|tan|cot|sec|csc)", gold + answer):
            gold, answer = (re.sub(rf"({DECIMAL})\s*°", r"(\\frac{\1\\pi}{180})", text) for text in (gold, answer))
        a, b = quantity(gold), quantity(answer)
        if bool(a.unit) != bool(b.unit):
            lettered = quantity(gold, letters=True), quantity(answer, letters=True)
            a, b = lettered if lettered[0].unit == lettered[1].unit else (a, b)
        if not compatible(a, b):
            return False
        in_gold, in_answer = (("%", 1) in side.unit for side in (a, b))
        if in_gold == in_answer:
            return self._values(a.value, b.value)
        # 10% may stand for 0.1 or for 10. A gold answer below one is a share, so 0.1% is not 0.1.
        share = in_answer and -1 < (_rational(a.value) or 1) < 1
        if not share and self._values(a.value, b.value):
            return True
        return self._values(_hundredths(a.value), b.value) if in_gold else self._values(a.value, _hundredths(b.value))

    def _values(self, gold: str, answer: str) -> bool:
        gold, answer = (
            re.sub(GROUPED, lambda m: m[0].replace(",", ""), NUMBER_WORDS.get(text.lower(), text)).replace("°", "")
            for text in (gold, answer)
        )
        if _squeezed(gold) == _squeezed(answer):
            return True
        if (verdict := same_code(gold, answer)) is not None:
            return verdict
        a, b = _rational(gold), _rational(answer)
        if a is None or b is None:
            return bool(gold and answer) and self._algebra(gold, answer)
        # Whether a long decimal may stand for a fraction is left to the algebra's tolerance.
        rounded = abs(a - b) < 1e-6 and bool(re.search("frac|/", gold + answer)) and "." in gold + answer
        return a == b or (rounded and self._algebra(gold, answer))


def _hundredths(value: str) -> str:
    exact = _rational(value)
    return rf"\frac{{{value}}}{{100}}" if exact is None else str(exact / 100)


def _keyed(items: Sequence[str]) -> list[str]:
    """The values of x = 1, y = 4 in their order. There are none unless each has a name of its own."""
    named = dict(map(_named, items))
    if "" in named or len({name.partition("_")[0] for name in named}) != len(items) or len(items) < 2:
        return []
    alphabetical = set(named) <= set("xyz") or set(named) <= set("abcd")
    return [named[name] for name in (sorted(named) if alphabetical else named)]
