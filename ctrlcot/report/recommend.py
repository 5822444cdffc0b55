"""The setting to ship: the cheapest one that keeps the accuracy, chosen on the validation slice alone."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ctrlcot.report.scores import gain, grouped
from ctrlcot.report.table import Table
from ctrlcot.store.records import NO_STRENGTH, PLUS, THINKING_OFF, Trace

_ORIGINAL = ("Original", NO_STRENGTH)


def _cost(traces: Sequence[Trace]) -> float:
    return fmean(trace.total_tokens for trace in traces)


def _command(run: str, trace: Trace) -> str:
    if trace.method == THINKING_OFF:
        return "no export: serve the backbone with its thinking off"
    plus, budget = " --plus" * (trace.method == PLUS), f" --budget {trace.budget}" * bool(trace.budget)
    return f"ctrlcot export {run} adapter{plus}{budget}"


def _against(own: Sequence[Trace], original: Sequence[Trace], split: str) -> dict[str, Any]:
    change, low, high = gain(own, original)
    saved = 100 * (1 - _cost(own) / _cost(original))
    return {"On": split, "Problems": len(own), "Tokens saved, %": saved, "Acc. change": change, "From": low, "To": high}


def recommendation(
    validation: Mapping[str, Sequence[Trace]], test: Mapping[str, Sequence[Trace]], allowed_loss: float
) -> Table:
    rows, notes = [], []
    for run, traces in validation.items():
        tried, tested = grouped(traces), grouped(test[run])
        original = tried.pop(_ORIGINAL)
        good = [
            key
            for key, own in tried.items()
            if _cost(own) < _cost(original) and gain(own, original)[0] >= -allowed_loss
        ]
        if not good:
            notes.append(f"In {run}, nothing beats the plain model: no setting writes less within that loss.")
            continue
        best = min(good, key=lambda key: _cost(tried[key]))
        label = {"Run": run, "Setting": ", ".join(part for part in best if part != NO_STRENGTH)}
        rows.append(label | _against(tried[best], original, "validation"))
        rows += [label | _against(tested[best], tested[_ORIGINAL], "test")] if best in tested else []
        notes.append(f"To ship {run}: {_command(run, tried[best][0])}")
    rule = (
        f"The setting with the fewest tokens in all, among those that lose at most {allowed_loss:g} points of accuracy "
        "on the validation slice. From and To bound the change's 95% paired interval."
    )
    return Table("Recommendation", rows, [rule, *notes])
