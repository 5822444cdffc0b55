"""Hierarchical Reasoning Abstraction (§3.2)."""

from collections.abc import Sequence
from dataclasses import replace

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.traces import Job, graded, report_yield, usable, write
from ctrlcot.model.chat import Chat
from ctrlcot.store.records import Trace
from ctrlcot.task import TIERS, ULTRA_CONCISE, Problem, Prompt


def prompt(chat: Chat, problem: Problem, tier: str) -> Prompt:
    """A thinking model's most detailed tier is its own thinking, so that the tiers span the lengths that it has."""
    if chat.thinks and tier == TIERS[0]:
        return task.plain(problem.question)
    return task.tier(problem, tier, mathematical=chat.task.asking == task.INSTRUCTION)


def abstract(backbone: Generator, d_a: Sequence[Problem], d_b: Sequence[Problem], cap: int) -> list[Trace]:
    """Eqs. 2 to 4: every tier for D_B, and for D_A the Ultra-Concise tier, which seeds the generator.

    A problem without a reference solution uses the shortest correct trace of the other tiers instead.
    """

    def written(wanted: list[tuple[Problem, str]]) -> list[Trace]:
        return graded(write(backbone, "HRA", [Job(p, t, prompt(backbone.chat, p, t), cap) for p, t in wanted]))

    referenced = [problem for problem in (*d_a, *d_b) if problem.reference]
    in_full = [*d_b, *(problem for problem in d_a if not problem.reference)]
    base = [(problem, tier) for problem in in_full for tier in TIERS if tier != ULTRA_CONCISE]
    traces = written(base + [(problem, ULTRA_CONCISE) for problem in referenced])

    shortest = {trace.id: trace.output for trace in sorted(usable(traces), key=lambda trace: -trace.tokens)}
    others = [replace(p, reference=shortest[p.id]) for p in in_full if not p.reference and p.id in shortest]
    traces += written([(problem, ULTRA_CONCISE) for problem in others])
    report_yield("HRA's answer filter", traces, "raise hra_cap or dataset.train_size, or use a stronger backbone")
    return traces


def shortest_tier(traces: Sequence[Trace]) -> list[Trace]:
    return [trace for trace in traces if trace.variant == ULTRA_CONCISE]
