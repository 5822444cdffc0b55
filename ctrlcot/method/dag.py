"""Distribution-Alignment Generation (§3.4)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ctrlcot.core import prompts
from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.records import Example, Problem, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.method.traces import Job, example, graded, report_yield, write

Prune = Callable[[Sequence[str], Sequence[float], Vocabulary], list[list[str]]]


def prune_seeds(prune: Prune, seeds: Sequence[Trace], ratios: Sequence[float], backbone: Vocabulary) -> list[Trace]:
    """Eq. 6: every seed trace at every ratio. Each keeps its seed's verdict, as its answer is not pruned."""
    pruned = prune([prompts.reasoning(seed.output) for seed in seeds], ratios, backbone)
    return [
        replace(seed, method="Pruned", variant=str(ratio), output=text, tokens=tokens, total_tokens=tokens)
        for seed, texts in zip(seeds, pruned, strict=True)
        for ratio, text in zip(ratios, texts, strict=True)
        for tokens in [backbone.count(text)]
    ]


def generator_examples(pruned: Sequence[Trace]) -> list[Example]:
    """The multi-ratio generator's training set (Eq. 7)."""
    return [example(trace, prompts.with_ratio(trace.question, float(trace.variant))) for trace in pruned]


def align(generator: Generator, d_b: Sequence[Problem], ratios: Sequence[float], cap: int) -> list[Trace]:
    """Eq. 8: the generator's trace for every problem of D_B at every ratio, graded."""
    jobs = [Job(p, str(ratio), prompts.with_ratio(p.question, ratio), cap) for p in d_b for ratio in ratios]
    traces = graded(write(generator, "DAG", jobs))
    report_yield("DAG's answer filter", traces, "raise dataset.train_size or cap, or use a stronger backbone")
    return traces
