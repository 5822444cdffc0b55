"""Cutting a scored trace at any ratio (Eq. 5)."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

from ctrlcot.pruning.words import THINK_TAG, join, spans


def cut(text: str, scores: Sequence[float], ratios: Sequence[float], count: Callable[[str], int]) -> list[str]:
    """For each ratio γ, the best-scored words whose token count comes nearest to γ times the trace's."""
    places = spans(text)
    # A model that reasons inside <think> tags must never be taught to leave them out.
    tags = {word for word, place in enumerate(places) if THINK_TAG.fullmatch(text, *place)}
    ranked = sorted(range(len(places)), key=lambda word: (word not in tags, -scores[word]))

    def keep(number: int) -> str:
        return join(text, (places[word] for word in sorted(ranked[: max(number, len(tags))])))

    size = cache(lambda number: count(keep(number)))

    def nearest(wanted: float) -> str:
        enough = bisect_left(range(len(places)), wanted, lo=1, key=size)
        return keep(min(max(enough - 1, 1), enough, key=lambda number: abs(size(number) - wanted)))

    whole = count(text)
    return [nearest(ratio * whole) if ratio < 1 and places else text for ratio in ratios]
