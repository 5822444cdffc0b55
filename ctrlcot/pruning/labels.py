"""Keep/drop labels from a teacher's compression, after LLMLingua-2's pipeline (Pan et al., 2024)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ctrlcot.pruning.words import words

SEARCH_WINDOW = 150
KEPT_PERCENTILE = 90


@dataclass(frozen=True)
class Labelled:
    text: str
    compressed: str
    keep: list[bool]  # one for each word of the text
    variation_rate: float  # the share of the teacher's words that the text does not have
    alignment_gap: float  # words that the text has but that found no place, as a share of the text


def align(text: str, compressed: str) -> Labelled:
    """Match each of the teacher's words to the next free one ahead or, failing that, behind.

    Looking ahead first matters in formulas, where the nearest `=` is often one that was just deleted.
    """
    original, reply = ([word.lower() for word in words(each)] for each in (text, compressed))
    keep, cursor = [False] * len(original), 0
    for word in reply:
        ahead = range(cursor, min(cursor + SEARCH_WINDOW, len(original)))
        behind = range(cursor - 1, max(cursor - SEARCH_WINDOW, 0) - 1, -1)
        found = (at for side in (ahead, behind) for at in side if original[at] == word and not keep[at])
        if (at := next(found, None)) is not None:
            keep[at], cursor = True, at + 1
    vocabulary = set(original)
    known = sum(word in vocabulary for word in reply)
    return Labelled(text, compressed, keep, 1 - known / max(len(reply), 1), (known - sum(keep)) / max(len(keep), 1))


def _drop_worst(rows: Sequence[Labelled], fault: Callable[[Labelled], float]) -> list[Labelled]:
    # Only what lies above the percentile goes, so a faultless teacher loses nothing.
    limit = np.percentile([fault(row) for row in rows], KEPT_PERCENTILE) if rows else 0
    return [row for row in rows if fault(row) <= limit]


def filter_labels(rows: Sequence[Labelled]) -> list[Labelled]:
    """Drop the worst tenth by variation rate, then by alignment gap. A refusal in prose goes as well."""
    on_topic = [row for row in rows if row.variation_rate < 0.5]
    return _drop_worst(_drop_worst(on_topic, lambda row: row.variation_rate), lambda row: row.alignment_gap)
