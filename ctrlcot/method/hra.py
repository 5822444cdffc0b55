"""Hierarchical Reasoning Abstraction (§3.2)."""

from collections.abc import Sequence
from dataclasses import replace

from ctrlcot.core import prompts
from ctrlcot.core.prompts import TIERS, ULTRA_CONCISE
from ctrlcot.core.records import Problem, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.method.traces import Job, graded, report_yield, usable, write


def abstract(backbone: Generator, d_a: Sequence[Problem], d_b: Sequence[Problem], cap: int) -> list[Trace]:
    """Eqs. 2 to 4: every tier for D_B, and for D_A the Ultra-Concise tier, which seeds the generator.

    A problem without a reference solution uses the shortest correct trace of the other tiers instead.
    """

    def at(tiers: Sequence[str], problems: Sequence[Problem]) -> list[Job]:
        return [Job(problem, tier, prompts.tier(problem, tier), cap) for problem in problems for tier in tiers]

    base = [tier for tier in TIERS if tier != ULTRA_CONCISE]
    referenced = [problem for problem in (*d_a, *d_b) if problem.reference]
    jobs = at(base, [*d_b, *(problem for problem in d_a if not problem.reference)]) + at([ULTRA_CONCISE], referenced)
    traces = graded(write(backbone, "HRA", jobs))

    shortest = {trace.id: trace.output for trace in sorted(usable(traces), key=lambda trace: -trace.tokens)}
    others = [replace(p, reference=shortest[p.id]) for p in (*d_a, *d_b) if not p.reference and p.id in shortest]
    traces += graded(write(backbone, "HRA", at([ULTRA_CONCISE], others)))
    report_yield("HRA's answer filter", traces, "raise hra_cap or dataset.train_size, or use a stronger backbone")
    return traces
