"""Two shorter forms of a correct trace: the same steps in fewer tokens, and its equations alone."""

from collections.abc import Sequence

import regex

from ctrlcot.grading.grader import grade
from ctrlcot.pruning.units import unit_spans
from ctrlcot.pruning.words import Span
from ctrlcot.store.records import Trace

_RESULT = regex.compile(r"=[^=]*\d")
_SPACED = regex.compile(r"(?<=[\d%)]) ([-+*=/]) (?=[\d$(])")
_NEEDS_SPACES = regex.compile(r" / \$?[\d.,]++/")  # In 6 / 2/3, only they say which division comes first.
_NO_CENTS = regex.compile(r"(?<=\$[\d,]+)\.00(?!\d)")
_OPENER = regex.compile(r"(?m)(?<=^|\. )(?:So|Therefore|Thus|Hence|First|Next|Then|Finally|Now), (\p{L})(?=\p{L}|')")
_SENTENCE_END = regex.compile(r"(?<=[.!?]) +(?=\p{Lu})|\n|\Z")
_STANDS_ALONE = regex.compile(r"[^=]*\d|\p{L} ?=")  # Else its left side is in the words before it.
_LABEL = regex.compile(r"(?m)(?:(?: \p{L}++){1,3}(?=[.,]|$))?")


def _equations(text: str) -> list[Span]:
    return [span for span in unit_spans(text) if _RESULT.search(text, *span)]


def _tight(text: str) -> str:
    for start, end in reversed(_equations(text)):
        if not _NEEDS_SPACES.search(text, start, end):
            text = text[:start] + _SPACED.sub(r"\1", text[start:end]) + text[end:]
    return _OPENER.sub(lambda found: found[1].upper(), _NO_CENTS.sub("", text))


def _concluding(traces: Sequence[Trace], texts: Sequence[str]) -> list[list[Span]]:
    """Each text's equations, or none unless the last one gives the answer."""
    equations = [_equations(text) for text in texts]
    results = [
        text[slice(*own[-1])].rpartition("=")[2] if own else "" for text, own in zip(texts, equations, strict=True)
    ]
    verdicts = grade([trace.gold for trace in traces], [f"= {result}" for result in results])
    return [own if verdict.correct else [] for own, verdict in zip(equations, verdicts, strict=True)]


def tidied(traces: Sequence[Trace]) -> list[str]:
    """Without the spaces in arithmetic, openers such as "So,", or the sentences that only say the answer again."""
    texts = [_tight(trace.reasoning.strip()) for trace in traces]
    return [
        text[: _SENTENCE_END.search(text, own[-1][1]).start()] if own else text
        for text, own in zip(texts, _concluding(traces, texts), strict=True)
    ]


def workings(traces: Sequence[Trace], texts: Sequence[str]) -> list[str]:
    """A line for each equation, with the few words that name its result. Empty if they do not lead to the answer."""
    found = [
        dict.fromkeys(text[start : _LABEL.match(text, end).end()] for start, end in own)
        for text, own in zip(texts, _concluding(traces, texts), strict=True)
    ]
    return ["\n".join(lines) if all(map(_STANDS_ALONE.match, lines)) else "" for lines in found]
