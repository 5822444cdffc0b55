"""Cutting a scored trace at any ratio (Eq. 5). docs/pruning.md compares this rule with `llmlingua`'s."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

from ctrlcot.pruning.words import THINK_TAG, Span, join, spans


def choose(
    text: str, scores: Sequence[float], ratios: Sequence[float], count: Callable[[str], int]
) -> list[list[Span]]:
    """For each ratio γ, the best-scored words whose token count comes nearest to γ times the trace's."""
    places = spans(text)
    # A model that reasons inside <think> tags must never be taught to leave them out.
    tags = {word for word, place in enumerate(places) if THINK_TAG.fullmatch(text, *place)}
    ranked = sorted(range(len(places)), key=lambda word: (word not in tags, -scores[word]))

    def keep(number: int) -> list[Span]:
        return [places[word] for word in sorted(ranked[: max(number, len(tags))])]

    size = cache(lambda number: count(join(text, keep(number))))

    def nearest(wanted: float) -> list[Span]:
        enough = bisect_left(range(len(places)), wanted, lo=1, key=size)
        return keep(min(max(enough - 1, 1), enough, key=lambda number: abs(size(number) - wanted)))

    whole = count(text)
    return [nearest(ratio * whole) if ratio < 1 else places for ratio in ratios]


def cut(text: str, scores: Sequence[float], ratios: Sequence[float], count: Callable[[str], int]) -> list[str]:
    chosen = zip(ratios, choose(text, scores, ratios, count), strict=True)
    return [join(text, kept) if ratio < 1 and kept else text for ratio, kept in chosen]
