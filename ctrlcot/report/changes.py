"""How rows differ from another row on the same problems."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from ctrlcot.report.stats import accuracy_interval, mean_interval, paired_difference
from ctrlcot.report.table import Table

Measures = Mapping[str, Sequence[Any]]  # `accuracy` has each problem's verdict, and any other key its count of tokens
_NAMES = {"accuracy": "Acc.", "tokens": "Tokens", "total_tokens": "All tokens"}
_COLUMNS = {
    "mean": "Mean", "low": "From", "high": "To",
    "change": "Change", "change_low": "Change from", "change_high": "Change to",
}  # fmt: skip


def _figures(measure: str, ours: Sequence[Any], theirs: Sequence[Any]) -> tuple[float, ...]:
    if measure == "accuracy":
        return 100 * fmean(ours), *accuracy_interval(sum(ours), len(ours)), *paired_difference(ours, theirs)
    return *mean_interval(ours), *mean_interval([own - other for own, other in zip(ours, theirs, strict=True)])


def changes(ours: Measures, theirs: Measures) -> dict[str, dict[str, float]]:
    """Each measure that both have. The problems must be in the same order."""
    return {
        measure: {key: round(value, 2) for key, value in zip(_COLUMNS, _figures(measure, own, other), strict=True)}
        for measure, own in ours.items()
        if (other := theirs.get(measure))
    }


def changes_table(against: str, found: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Table:
    rows = [
        {"Measure": label, "Outputs": name}
        | {column: own[measure][key] for key, column in _COLUMNS.items() if name != against or "change" not in key}
        for measure, label in _NAMES.items()
        for name, own in found.items()
        if measure in own
    ]
    note = (
        "The intervals are at 95%. For accuracy they are Wilson's and a paired bootstrap's, "
        "and for tokens they are Student's."
    )
    return Table(f"Against {against}", rows, [note])
