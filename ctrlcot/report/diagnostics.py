"""Tables about the inside of the method: tiers, filters, budgets, the pruner, recovery and training."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import fmean
from typing import Any

import numpy as np

from ctrlcot.config import Experiment
from ctrlcot.grading.steps import false_steps
from ctrlcot.pruning.words import OPERATORS, words
from ctrlcot.report import paper
from ctrlcot.report.scores import grouped, mean_tokens, summarise
from ctrlcot.report.table import Table
from ctrlcot.report.tables import about
from ctrlcot.store.records import Trace
from ctrlcot.task import TIERS

ByRun = Mapping[str, Sequence[Trace]]


def tier_lengths(experiment: Experiment, hra: ByRun) -> Table:
    rows = []
    for run, traces in hra.items():
        # D_A is written in the shortest tier alone, which would put other problems into that mean.
        tiers = Counter(trace.id for trace in traces)
        kept = grouped(trace for trace in traces if trace.usable and tiers[trace.id] == len(TIERS))
        reported = paper.reported_training(paper.setting(experiment.runs[run]))
        for tier in TIERS:
            own = kept.get(("HRA", tier), [])
            rows.append(
                {"Run": run, "Tier": tier, "Traces": len(own), "Tokens": mean_tokens(own) if own else None}
                | {"Paper tokens": float(reported[tier]) if reported else None}
            )
    note = (
        "Means are over the problems that were written in all four tiers, and the traces that pass the answer filter. "
        "Paper figures, where a run has them, are as reported."
    )
    return Table("Tables 3 and 4: length of each tier", rows, [*about(experiment), note])


def training(experiment: Experiment, manifests: Mapping[str, Mapping[str, dict[str, Any]]]) -> Table:
    rows = []
    for run, adapters in manifests.items():
        for adapter, manifest in adapters.items():
            reported = paper.reported_training(paper.setting(experiment.runs[run])) if adapter == "BCR" else {}
            work, entry = manifest["work"], [e for e in manifest["cache"].values() if "recipe" in e["identity"]][-1]
            rows.append(
                {"Run": run, "Adapter": adapter, "Samples": work["samples"], "Tokens": work["training_tokens"]}
                | {"Time": str(timedelta(seconds=round(work["training_seconds"]))), "Hardware": entry["hardware"]}
                | {"Paper samples": (reported and int(reported["samples"])) or None, "Paper time": reported.get("time")}
            )
    note = "Tokens count every epoch. The paper reports its times on an RTX 4090D, and for 14B on an A800."
    return Table("Table 6: samples and training time", rows, [*about(experiment), note])


def yields(filtered: ByRun) -> Table:
    rows = [
        {"Run": run, "Filter": method, "Tier or ratio": variant.strip("-") or None, "Traces": len(own)}
        | {"Kept": sum(t.usable for t in own), "Capped": sum(t.stop == "cap" for t in own)}
        | {"Yield": 100 * fmean(t.usable for t in own)}
        | {"Kept with a false step": sum(bool(false_steps(t.text)) for t in own if t.usable)}
        for run, traces in filtered.items()
        for (method, variant), own in grouped(traces).items()
    ]
    return Table("Yield of each answer filter", rows, ["Original is the filter on TokenSkip's training traces."])


def budget_fit(spectrum: ByRun) -> Table:
    rows = []
    for run, traces in spectrum.items():
        for own in grouped(traces).values():
            low, high = np.percentile([trace.tokens for trace in own], [10, 90])
            rows.append(
                {"Run": run, "Budget": own[0].budget, "Tokens": mean_tokens(own)}
                | {"10th percentile": float(low), "90th percentile": float(high)}
                | {"Over budget": 100 * fmean(trace.tokens > (trace.budget or 0) for trace in own)}
            )
    return Table("Produced length against requested budget", rows, ["Over budget is a percentage of the test set."])


def _kinds(text: str) -> Counter[str]:
    return Counter(
        "Numbers" if word[0].isdigit() else "Operators"
        for word in words(text)
        if word[0].isdigit() or word in OPERATORS
    )


def retention(pruned: ByRun) -> Table:
    """`pruned` holds the same traces at each ratio, and at 1.0, from the stock and the distilled pruner."""
    rows = []
    for run, traces in pruned.items():
        counts = {key: sum((_kinds(t.output) for t in own), Counter[str]()) for key, own in grouped(traces).items()}
        whole = counts["before LPD", "1.0"]
        rows += [
            {"Run": run, "Ratio": ratio}
            | {
                f"{kind} {when}": 100 * counts[when, ratio][kind] / whole[kind] if whole[kind] else None
                for kind in ("Numbers", "Operators")
                for when in ("before LPD", "after LPD")
            }
            for ratio in sorted({ratio for _, ratio in counts} - {"1.0"})
        ]
    note = "Percent kept, in the backbone's plain traces on the validation slice."
    return Table("Numbers and operators kept by the pruner", rows, [note])


def recovery(recovered: ByRun) -> Table:
    """In `recovered`, a trace's gold is the answer of the compressed trace that it was made from."""
    rows = []
    for run, traces in recovered.items():
        for (_, strength), own in grouped(traces).items():
            cell = summarise([bool(trace.correct) for trace in own], [trace.tokens for trace in own], 0)
            rows.append(
                {"Run": run, "Strength": strength, "Traces": len(own), "Answer survives": cell["accuracy"]}
                | {"From": cell["accuracy_low"], "To": cell["accuracy_high"], "Tokens": cell["tokens"]}
            )
    note = "Percent of recovered traces that end on the compressed trace's answer, with a 95% Wilson interval."
    return Table("CoT recovery (Appendix D)", rows, [note])
