"""Equivalence of two LaTeX formulas, by Math-Verify and SymPy. It can hang: call it in a worker."""

import logging
import re
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig
from math_verify import LatexExtractionConfig, parse, verify

# It warns that its own time-outs are off. They rely on SIGALRM, which SymPy can outlast.
logging.getLogger("math_verify").setLevel(logging.ERROR)

# Math-Verify lets 0.333333 stand for 1/3, and so does this.
_RELATIVE_TOLERANCE = 1e-4
_BASE = re.compile(r"\d_\{?(\d+)\}?$")
# LaTeX only: Math-Verify's reader of plain expressions goes through `eval`.
# Its removal of units is off, since it would take the t of 30 - 3t for one.
_READER = LatexExtractionConfig(
    boxed_match_priority=0, normalization_config=NormalizationConfig(units=False, malformed_operators=True, nits=True)
)


@lru_cache(maxsize=4096)
def _parse(answer: str) -> list[Any]:
    # The parser takes any two numbers side by side for a mixed number, so that 2(3) would be 5.
    if re.search(r"(?<![\d_^])\d++\s++\d", answer := " ".join(answer.split())):
        return []
    answer = re.sub(r"(?<![\d_^])(\d++|\(-?\d++\))\s*(?=\()|(\))\s*(?=\d)", r"\1\2 \\cdot ", answer)
    return parse(f"$\\boxed{{{answer}}}$", [_READER], parsing_timeout=None)


def _apart(gold: Any, answer: Any) -> bool:
    """Whether two values differ in proportion. Math-Verify finds all very small numbers equal."""
    gold, answer = (value.rhs if isinstance(value, sympy.Eq) else value for value in (gold, answer))
    if isinstance(gold, sympy.Interval) and isinstance(answer, sympy.Interval):
        return _apart(gold.start, answer.start) or _apart(gold.end, answer.end)
    ordered = (sympy.Tuple, sympy.MatrixBase)
    if isinstance(gold, ordered) and isinstance(answer, ordered):
        return any(_apart(*pair) for pair in zip(gold, answer, strict=False))
    if not all(isinstance(value, sympy.Expr) and value.is_number for value in (gold, answer)):
        return False
    gap, size = abs((gold - answer).doit().evalf(chop=False)), abs(gold.doit().evalf())
    return bool(gap.is_finite and size.is_finite and gap > _RELATIVE_TOLERANCE * size + 1e-100 * (size == 0))


def equivalent(gold: str, answer: str) -> bool:
    # Math-Verify drops a number's base, and would find 101_2 equal to 101_3.
    if len({base[1] for text in (gold, answer) if (base := _BASE.search(text))}) > 1:
        return False
    golds, answers = _parse(gold), _parse(answer)
    return verify(golds, answers, timeout_seconds=None) and not _apart(golds[0], answers[0])
