"""From graded outputs to the figures of a table cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from ctrlcot.config import STRENGTHS
from ctrlcot.console import UserError
from ctrlcot.grading.grader import Golds, answered
from ctrlcot.report.stats import accuracy_at, accuracy_interval, paired_difference
from ctrlcot.store.records import NO_STRENGTH, PLUS, PLUS_UNLIMITED, Trace

Cell = dict[str, Any]
Scores = dict[str, dict[str, Cell]]  # method, then strength
OURS = ("CtrlCoT", "BFR", PLUS, PLUS_UNLIMITED)
_NEARLY_ALL, _MOST = 0.9, 0.5


def grouped(traces: Iterable[Trace]) -> dict[tuple[str, str], list[Trace]]:
    """Traces by method and variant."""
    groups = defaultdict(list)
    for trace in traces:
        groups[trace.method, trace.variant].append(trace)
    return dict(groups)


def mean_tokens(traces: Iterable[Trace]) -> float:
    return fmean(trace.tokens for trace in traces)


def summarise(correct: Sequence[bool] | None, tokens: Sequence[int], original: float) -> Cell:
    """Accuracy, tokens, CR against the mean length `original`, and TE (Eq. 14). Undefined ones are absent."""
    length, figures = fmean(tokens), {}
    if correct is not None:
        low, high = accuracy_interval(sum(correct), len(correct))
        figures = {"accuracy": 100 * fmean(correct), "accuracy_low": low, "accuracy_high": high}
    figures["tokens"] = length
    if original:
        figures["cr"] = length / original
    if length and correct is not None:
        figures["te"] = 100 * figures["accuracy"] / length
    return {name: round(value, 2) for name, value in figures.items()} | {"problems": len(tokens)}


def flagged(golds: Sequence[Golds], outputs: Sequence[str]) -> Cell:
    """A warning to add to the cell, if its accuracy more likely shows a fault than how well the model reasons."""
    total, faults = len(outputs), []
    alike = max(Counter(" ".join(output.split()) for output in outputs).values(), default=0)
    # Two outputs may well be the same by chance.
    if alike > 2 and alike >= _NEARLY_ALL * total:
        faults.append(f"{alike} of {total} outputs are the same")
    if (unanswered := total - sum(map(answered, golds, outputs))) > _MOST * total:
        faults.append(f"no answer found in {unanswered} of {total} outputs")
    return {"flag": "; ".join(faults)} if faults else {}


def cell(traces: Sequence[Trace], original: float) -> Cell:
    figures = summarise([bool(trace.correct) for trace in traces], [trace.tokens for trace in traces], original)
    figures["total_tokens"] = round(fmean(trace.total_tokens for trace in traces), 2)
    figures["capped"] = round(100 * fmean(trace.stop == "cap" for trace in traces), 2)
    if limited := sum(trace.stop == "limit" for trace in traces):
        figures["limited"] = round(100 * limited / len(traces), 2)
    figures["longest"] = max(trace.tokens for trace in traces)
    figures["timed_out"] = sum(trace.timed_out for trace in traces)
    figures |= flagged([(trace.gold, *trace.also) for trace in traces], [trace.output for trace in traces])
    return figures if traces[0].budget is None else figures | {"budget": traces[0].budget}


def gain(ours: Sequence[Trace], theirs: Sequence[Trace]) -> list[float]:
    """The points of accuracy gained on the same problems, and the two ends of their interval."""
    verdicts = {trace.id: bool(trace.correct) for trace in theirs}
    difference = paired_difference([bool(t.correct) for t in ours], [verdicts[t.id] for t in ours])
    return [round(value, 2) for value in difference]


def score(traces: Sequence[Trace], teacher: str) -> Scores:
    """Every cell of one run, whose traces must include Original's."""
    groups = grouped(traces)
    problems = sorted({trace.id for trace in traces})
    for (method, strength), own in groups.items():
        if sorted(trace.id for trace in own) != problems:
            raise UserError(
                f"the row `{method}` at `{strength}` must have one output for each test problem; "
                "give each method a name of its own, and list it once"
            )
    original = mean_tokens(groups["Original", NO_STRENGTH])
    scores: Scores = {}
    for method, strength in sorted(groups, key=lambda key: STRENGTHS.get(key[1], 0)):
        scores.setdefault(method, {})[strength] = cell(groups[method, strength], original)
    rival = [(figures["tokens"], figures["accuracy"]) for figures in scores.get("TokenSkip", {}).values()]
    for method in OURS:
        for strength, figures in scores.get(method, {}).items():
            figures["teacher"] = teacher
            if theirs := groups.get(("TokenSkip", strength)):
                names = ("vs_tokenskip", "vs_tokenskip_low", "vs_tokenskip_high")
                figures |= zip(names, gain(groups[method, strength], theirs), strict=True)
            if rival and (matched := accuracy_at(figures["tokens"], rival)) is not None:
                figures["tokenskip_at_same_length"] = round(matched, 2)
    return scores
