"""Formula-safe pruning: numbers and formulas are kept or dropped whole."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from ctrlcot.pruning.words import DELIMITED, NUMBER, THINK_TAG, Span, join, spans

_TERM = rf"\(*+(?:(?<!\w)-)?\\?\$?(?:(?:{NUMBER}|(?<![\w.])\.\d++)[a-z]?(?![a-z])|\b[a-zA-Z]\b(?!['’]))%?\)*+"
_PLAIN = re.compile(
    rf"{_TERM}(?:(?: [a-z]{{2,20}}){{0,3}} ?(?:[-+−*/×÷=<>≤≥≠^]|(?<=\d):(?=\d)|(?<= )x(?= )) ?{_TERM})*+"
)
_ENVIRONMENT = re.compile(r"\\begin\{([a-z]+\*?)\}.{1,4000}?\\end\{\1\}", re.DOTALL)
_BRACE = re.compile(r"(?:\\[a-zA-Z]++|\w?[_^]|\\)?\{|\}")
_RELATION = re.compile(r"[=<>≤≥]|\\(?:[lg]eq?|equiv|approx)\b")
_FILLER = frozenset(
    """a also an and are as at be been by can could do does first follow follows for from given has have here i in into
    is it its let let's need next now of on our simply step steps that the their there these this to us we will with
    would you * # - : , .""".split()  # noqa: SIM905
)
# Formulas are taken up faster than prose: the last of them comes in with this share of the words.
_PROSE_SHARE = 0.7


class _Unit(NamedTuple):
    place: Span
    text: str
    cost: int
    score: float
    formula: bool


def _formulas(text: str) -> Iterator[Span]:
    """Delimited mathematics, brace groups, and arithmetic in plain text. They may overlap."""
    for pattern in (DELIMITED, _ENVIRONMENT):
        yield from (match.span() for match in pattern.finditer(text))
    yield from (match.span() for match in _PLAIN.finditer(text) if not match[0].strip("()").isalpha())
    opened = []
    for brace in _BRACE.finditer(text):
        if brace[0] != "}":
            opened.append(brace.start())
        elif opened:
            yield opened.pop(), brace.end()


def whole_lines(text: str) -> list[str]:
    """The lines that are not blank. A formula over several lines counts as one."""
    breaks = {found.start() for found in re.finditer("\n", text)}
    breaks -= {at for start, end in _formulas(text) for at in range(start, end)}
    return [line for a, b in pairwise([0, *sorted(breaks), len(text)]) if (line := text[a:b].strip())]


def _units(text: str, scores: Sequence[float], count: Callable[[str], int]) -> list[_Unit]:
    pieces: list[tuple[Span, list[float]]] = [
        (place, [score]) for place, score in zip(spans(text), scores, strict=True)
    ]
    merged: list[tuple[int, int, list[float], bool]] = []
    for (start, end), own in sorted(
        [*pieces, *((place, []) for place in _formulas(text))], key=lambda p: (p[0][0], p[1])
    ):
        # Formulas that touch are one, as the two halves of \frac{1}{2} are.
        if merged and start < merged[-1][1] + (merged[-1][3] and not own):
            first, last, seen, _ = merged.pop()
            seen += own
            merged.append((first, max(last, end), seen, True))
        else:
            merged.append((start, end, own, not own))
    return [
        _Unit((a, b), text[a:b], count(f" {text[a:b]}"), fmean(own or [0]), formula) for a, b, own, formula in merged
    ]


def _with_every_number(units: list[_Unit], answer: list[_Unit]) -> list[_Unit]:
    """Short units that hold, with the answer, every distinct number. Those that the others can do without come last."""
    numbers = {unit: set(re.findall(NUMBER, unit.text)) for unit in units}
    holders = Counter(number for unit in answer for number in numbers[unit])
    chosen = []
    for unit in sorted((u for u in units if numbers[u]), key=lambda u: u.cost / len(numbers[u])):
        if not all(holders[number] for number in numbers[unit]):
            chosen.append(unit)
            holders.update(numbers[unit])
    # A long formula that is needed for one of its numbers brings its others too.
    spare = set()
    for unit in sorted(chosen, key=lambda unit: -unit.cost):
        if all(holders[number] > 1 for number in numbers[unit]):
            spare.add(unit)
            holders.subtract(numbers[unit])
    return sorted(chosen, key=spare.__contains__)


def _by_priority(units: list[_Unit]) -> list[_Unit]:
    """The answer, then each number once, then formulas and prose in step, and last filler and repeats."""
    first = [unit for unit in units if "\\boxed" in unit.text][-1:]
    first = first or [unit for unit in units if re.search(NUMBER, unit.text)][-1:]
    first += _with_every_number(units, first)

    seen, taken = set(), set(first)
    last: list[_Unit] = []
    formulas: list[_Unit] = []
    prose: list[_Unit] = []
    for unit in units:
        body = re.sub(r"\s|\$|\\[()\[\]]", "", unit.text).rstrip(".,")
        if unit not in taken:
            spare = body in seen if unit.formula else unit.text.lower() in _FILLER
            (last if spare else formulas if unit.formula else prose).append(unit)
        seen.add(body)
    formulas.sort(key=lambda unit: (not _RELATION.search(unit.text), -unit.score))
    prose.sort(key=lambda unit: -unit.score)
    due: dict[_Unit, float] = {}
    for own, pace in ((formulas, _PROSE_SHARE), (prose, 1)):
        spent = [0, *accumulate(unit.cost for unit in own)]
        due |= {unit: pace * before / max(spent[-1], 1) for unit, before in zip(own, spent, strict=False)}
    return first + sorted(due, key=due.__getitem__) + sorted(last, key=lambda unit: (unit.formula, -unit.score))


def cut_whole(text: str, scores: Sequence[float], ratios: Sequence[float], count: Callable[[str], int]) -> list[str]:
    """For each ratio, the units whose token count comes nearest to that share of the trace's."""
    units = _units(text, scores, cache(count))
    tags = [unit for unit in units if THINK_TAG.fullmatch(unit.text)]
    ranked = _by_priority([unit for unit in units if not THINK_TAG.fullmatch(unit.text)])

    def keep(allowance: int) -> str:
        kept = tags + ranked[:1]
        for unit in ranked[1:]:
            # A formula that does not fit leaves its room to smaller units.
            if unit.cost <= allowance:
                kept.append(unit)
                allowance -= unit.cost
        return join(text, sorted(unit.place for unit in kept))

    size = cache(lambda allowance: count(keep(allowance)))

    def nearest(wanted: float) -> str:
        enough = bisect_left(range(sum(unit.cost for unit in units)), wanted, key=size)
        return keep(min(max(enough - 1, 0), enough, key=lambda allowance: abs(size(allowance) - wanted)))

    whole = count(text)
    return [nearest(ratio * whole) if ratio < 1 and units else text for ratio in ratios]
