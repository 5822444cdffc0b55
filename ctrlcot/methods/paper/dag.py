"""Distribution-Alignment Generation (§3.4)."""

from collections.abc import Sequence

from ctrlcot import task
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, example, graded, report_yield, usable, write
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem


def seeds(traces: Sequence[Trace], problems: Sequence[Problem]) -> list[Trace]:
    kept = usable(traces, problems)
    remedy = "no problem has a correct trace to prune; raise dataset.train_size, or use a stronger backbone"
    report_filter("The seed filter", len(kept), len(problems), remedy)
    return kept


def prune_seeds(lab: Lab, seeds: Sequence[Trace], ratios: Sequence[float], stock: bool = False) -> list[Trace]:
    """Eq. 6: every seed trace at every ratio."""
    pruned = lab.prune([seed.reasoning for seed in seeds], ratios, stock)
    return [
        seed.cut_to(text, lab.vocabulary.count(text), method="Pruned", variant=str(ratio))
        for seed, texts in zip(seeds, pruned, strict=True)
        for ratio, text in zip(ratios, texts, strict=True)
    ]


def examples(pruned: Sequence[Trace]) -> list[Example]:
    """The multi-ratio generator's training set (Eq. 7)."""
    return [example(trace, task.with_ratio(trace.question, float(trace.variant))) for trace in pruned]


def align(lab: Lab, generator: Generator) -> list[Trace]:
    """Eq. 8: the generator's trace for every problem of D_B at every ratio, graded."""
    d_b, ratios, cap = lab.problems("b"), lab.params.ratios, lab.params.cap
    jobs = [Job(p, str(ratio), task.with_ratio(p.question, ratio), cap) for p in d_b for ratio in ratios]
    traces = graded(write(generator, "DAG", jobs))
    report_yield("DAG's answer filter", traces, "raise dataset.train_size or cap, or use a stronger backbone")
    return traces
