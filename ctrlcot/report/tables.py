"""The tables of accuracy against length (the paper's Tables 1, 2, 7 and 8), beside what it reports."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from ctrlcot.config import STRENGTHS, Experiment
from ctrlcot.report import paper
from ctrlcot.report.scores import OURS, Cell, Scores
from ctrlcot.report.table import Table
from ctrlcot.store.records import NO_STRENGTH

_KEY = (
    "Acc. is in percent, and From and To bound its 95% Wilson interval. "
    "Tokens are those of the reasoning: the thinking, or else all before the answer line. "
    "CR is tokens over Original's, TE is 100 times accuracy over tokens, and Capped is the percentage cut off."
)
_LIMIT_NOTE = (
    "For ctrlcot-plus and for Original under the hard limit, Budget is the most reasoning tokens allowed. "
    "Limited is the percentage whose reasoning the limit closed."
)


def figures(cell: Cell) -> dict[str, Any]:
    names = {
        "Budget": "budget", "Acc.": "accuracy", "From": "accuracy_low", "To": "accuracy_high",
        "Tokens": "tokens", "All tokens": "total_tokens", "CR": "cr", "TE": "te",
        "Capped": "capped", "Limited": "limited",
    }  # fmt: skip
    warnings = {"Time-outs": cell.get("timed_out") or None, "Flag": cell.get("flag")}
    return {column: cell.get(name) for column, name in names.items()} | warnings


def in_order(scores: Scores) -> Iterator[tuple[str, str, Cell]]:
    """Original first, then strength by strength, and BFR last."""
    order = ["Original", "LC-Prompt", "Truncation", "TokenSkip", "TokenSkip (scaled cap)"]
    cells = [(method, strength, cell) for method, own in scores.items() for strength, cell in own.items()]

    def place(entry: tuple[str, str, Cell]) -> tuple[float, int]:
        method, strength, _ = entry
        rank = order.index(method) if method in order else len(order) + (method in OURS)
        return STRENGTHS.get(strength, method != "Original"), rank

    return iter(sorted(cells, key=place))


def _label(run: str, method: str, strength: str) -> dict[str, Any]:
    return {"Run": run, "Strength": None if strength == NO_STRENGTH else strength, "Method": method}


def _beside(row: dict[str, str] | None) -> dict[str, Any]:
    if not row:
        return {}
    shown = {"Paper acc.": float(row["accuracy"]), "Paper tokens": float(row["tokens"]), "Paper TE": float(row["te"])}
    return shown | {"Misprint": paper.misprint(row)}


def about(experiment: Experiment) -> list[str]:
    teacher = f"Experiment: {experiment.name}. The pruner's teacher: {experiment.lpd.teacher.model}."
    return [note for note in (experiment.note, teacher) if note]


def results(title: str, number: int | None, experiment: Experiment, scores: Mapping[str, Scores]) -> Table:
    """Each run's cells. `number` is the paper's table to set beside them."""
    reported = paper.reported(number) if number else {}
    rows, shown = [], set()
    for run, own in scores.items():
        setting = paper.setting(experiment.runs[run]) if number else None
        for method, strength, cell in in_order(own):
            # The paper does not say under which cap it ran TokenSkip, so both rows get its figure.
            key = (setting, method.removesuffix(" (scaled cap)"), strength)
            rows.append(_label(run, method, strength) | figures(cell) | _beside(reported.get(key)))  # type: ignore[arg-type]
            shown.add(key)
    notes = [*about(experiment), _KEY, *[_LIMIT_NOTE] * any(row.get("Limited") is not None for row in rows)]
    if shown & set(reported):
        rows += [
            _label(" ".join(key[0]), *key[1:]) | {"Acc.": "not run"} | _beside(row)
            for key, row in reported.items()
            if key not in shown
        ]
        notes.append(paper.GRADER_NOTE)
    elif reported:
        notes.append(f"The {len(reported)} cells of the paper's Table {number} were not run.")
    if any("TokenSkip (scaled cap)" in own for own in scores.values()):
        notes.append("The scaled cap is the common cap times the ratio, as in TokenSkip's own code.")
    return Table(title, rows, notes)


def against_tokenskip(scores: Mapping[str, Scores]) -> Table:
    rows = [
        _label(run, method, strength)
        | {"Gain": cell.get("vs_tokenskip"), "From": cell.get("vs_tokenskip_low"), "To": cell.get("vs_tokenskip_high")}
        | {"Acc.": cell["accuracy"], "Tokens": cell["tokens"]}
        | {"TokenSkip at that length": cell.get("tokenskip_at_same_length", "out of range"), "Flag": cell.get("flag")}
        for run, own in scores.items()
        for method, strength, cell in in_order(own)
        if method in OURS
    ]
    note = (
        "Gain is in points over TokenSkip at the same strength, with a 95% paired bootstrap interval. "
        "TokenSkip at that length is interpolated between its own rows, and never beyond them."
    )
    return Table("Against TokenSkip", rows, [note])


def _flag_of_any(cells: Sequence[Cell]) -> Cell:
    flags = [cell["flag"] for cell in cells if "flag" in cell]
    return {"flag": f"in {len(flags)} of {len(cells)} seeds, such as: {flags[0]}"} if flags else {}


def over_seeds(seeds: Sequence[Scores]) -> Scores:
    """The mean and standard deviation of each trained method's figures."""
    return {
        method: {
            strength: {"seeds": len(seeds)}
            | {
                f"{name}{suffix}": round(statistic([seed[method][strength][name] for seed in seeds]), 2)
                for name in ("accuracy", "tokens")
                for suffix, statistic in (("", fmean), ("_sd", stdev))
            }
            | _flag_of_any([seed[method][strength] for seed in seeds])
            for strength in cells
        }
        for method, cells in seeds[-1].items()
        if method != "Original" and all(method in seed for seed in seeds)
    }


def seeds_table(experiment: Experiment, spreads: Mapping[str, Scores]) -> Table:
    names = {
        "Seeds": "seeds",
        "Acc.": "accuracy",
        "Acc. SD": "accuracy_sd",
        "Tokens": "tokens",
        "Tokens SD": "tokens_sd",
        "Flag": "flag",
    }
    rows = [
        _label(run, method, strength) | {column: cell.get(name) for column, name in names.items()}
        for run, own in spreads.items()
        for method, strength, cell in in_order(own)
    ]
    return Table(
        "Mean and spread over training seeds", rows, about(experiment) if rows else ["The experiment lists no seeds."]
    )
