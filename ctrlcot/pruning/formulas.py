"""Formula-safe pruning: numbers and formulas are kept or dropped whole."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from ctrlcot.pruning.units import is_formula, unit_spans
from ctrlcot.pruning.words import NUMBER, THINK_TAG, Span, join, spans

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


def _scored(text: str, scores: Sequence[float], count: Callable[[str], int]) -> list[_Unit]:
    """Each unit, with the mean score of its words."""
    starts, found = [start for start, _ in spans(text)], []
    for start, end in unit_spans(text):
        unit, own = text[start:end], scores[bisect_left(starts, start) : bisect_left(starts, end)]
        found.append(_Unit((start, end), unit, count(f" {unit}"), fmean(own or [0]), is_formula(unit)))
    return found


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
    units = _scored(text, scores, cache(count))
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
