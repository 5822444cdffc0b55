"""Timing, and the form of a result."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

from ctrlcot.console import UserError

T = TypeVar("T")
Rows = dict[str, dict[str, Any]]


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = perf_counter()
    return work(), perf_counter() - start


def row(amount: float, unit: str, ours: float, peer: float, **facts: Any) -> dict[str, Any]:
    """`ours` and `peer` are the seconds that each side took over the same `amount` of work."""
    rates = {"ours": amount / ours, "peer": amount / peer, "ratio": peer / ours}
    figures = {
        name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in (rates | facts).items()
    }
    return figures | {"unit": f"{unit}/s", unit: amount}


def agreeing(share: float, least: float, what: str) -> float:
    if share < least:
        raise UserError(f"the two sides agree on {share:.1%} of {what}, so their times cannot be compared")
    return share
