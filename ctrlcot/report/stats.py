"""Intervals and comparisons. Accuracies are percentages, and intervals are at 95%."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 100_000


def accuracy_interval(correct: int, total: int) -> tuple[float, float]:
    """Wilson's interval, which holds near 0% and 100% and for few problems."""
    from scipy.stats import binomtest

    low, high = binomtest(correct, total).proportion_ci(0.95, method="wilson")
    return 100 * float(low), 100 * float(high)


def mean_interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean of two values or more, and Student's interval for it."""
    from scipy.stats import t

    mean, margin = np.mean(values), t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(mean), float(mean - margin), float(mean + margin)


def paired_difference(ours: Sequence[bool], theirs: Sequence[bool]) -> tuple[float, float, float]:
    """The gain in accuracy on the same problems, and its percentile bootstrap interval."""
    gains = np.array(ours, int) - np.array(theirs, int)
    # A problem is won, tied or lost, so a resample is fully described by three counts.
    shares = [np.mean(gains == outcome) for outcome in (1, 0, -1)]
    counts = np.random.default_rng(0).multinomial(len(gains), shares, RESAMPLES)
    low, high = np.percentile(100 * (counts[:, 0] - counts[:, 2]) / len(gains), [2.5, 97.5])
    return 100 * float(gains.mean()), float(low), float(high)


def accuracy_at(length: float, curve: Sequence[tuple[float, float]]) -> float | None:
    """The accuracy on a (tokens, accuracy) curve at this length. It is never extrapolated."""
    tokens, accuracies = zip(*sorted(curve), strict=True)
    return float(np.interp(length, tokens, accuracies)) if tokens[0] <= length <= tokens[-1] else None
