"""Finding, on the validation slice, the budget tag that yields a wanted length."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from ctrlcot.core.config import STRENGTHS
from ctrlcot.core.console import say
from ctrlcot.core.records import Problem, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.method.bcr import reason

Curve = Sequence[Sequence[float]]  # (budget tag, mean length), by rising tag


def wanted_lengths(strengths: Sequence[str], given: Mapping[Any, Any], original: Sequence[Trace]) -> dict[str, int]:
    """Each strength's given length, or else its ratio of the backbone's mean length."""
    mean = fmean(trace.tokens for trace in original)
    return {
        name: max(1, round(STRENGTHS[name] * mean)) if given.get(name, "auto") == "auto" else given[name]
        for name in STRENGTHS
        if name in strengths or name in given
    }


def length_curve(reasoner: Generator, validation: Sequence[Problem], tags: Sequence[int], cap: int) -> Curve:
    traces = reason(reasoner, validation, {str(tag): tag for tag in tags}, cap)
    return [(tag, fmean(trace.tokens for trace in traces if trace.budget == tag)) for tag in sorted(set(tags))]


def tag_for(length: float, curve: Curve) -> int:
    """Beyond the curve's ends, it is the tag of the nearer end."""
    from scipy.optimize import isotonic_regression

    tags, means = zip(*curve, strict=True)
    # Noise can make a larger tag give a shorter mean, and the curve has to rise to be inverted.
    return round(float(np.interp(length, isotonic_regression(means).x, tags)))


def tags_for(lengths: Mapping[str, int], curve: Curve) -> dict[str, int]:
    """Each strength's tag. It says so when no tag gave that length."""
    tags = {name: tag_for(length, curve) for name, length in lengths.items()}
    least, most = (round(end(mean for _, mean in curve)) for end in (min, max))
    for name, length in lengths.items():
        if least <= length <= most:
            say(f"{name}: a budget of {tags[name]} comes nearest to {length} tokens on the validation slice")
        else:
            say(
                f"{name}: no budget gave {length} tokens on the validation slice, so {tags[name]} stands in. "
                f"Budgets {curve[0][0]} to {curve[-1][0]} gave {least} to {most} tokens; "
                "widen bfr_budgets or, if they all give much the same, raise dataset.train_size"
            )
    return tags


def refined(
    reasoner: Generator, validation: Sequence[Problem], lengths: Sequence[int], cap: int, curve: Curve
) -> Curve:
    """The curve, measured also at the tags that it suggests. A tag is text, so lengths are not linear in it."""
    tags = [*(int(tag) for tag, _ in curve), *(tag_for(length, curve) for length in lengths)]
    return length_curve(reasoner, validation, tags, cap)
