"""Hierarchical Reasoning Abstraction (§3.2)."""

from collections.abc import Sequence
from dataclasses import replace

from ctrlcot import task
from ctrlcot.config import Switches
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.steps import false_steps
from ctrlcot.methods.kit.traces import Job, graded, report_yield, usable, write
from ctrlcot.model.chat import Chat
from ctrlcot.store.records import Trace
from ctrlcot.task import TIERS, ULTRA_CONCISE, Problem, Prompt

_PAPERS = Switches()


def prompt(chat: Chat, problem: Problem, tier: str, blind: bool = False) -> Prompt:
    """A thinking model's most detailed tier is its own thinking, so that the tiers span the lengths that it has."""
    if chat.thinks and tier == TIERS[0]:
        return task.plain(problem.question)
    return task.tier(problem, tier, blind, mathematical=chat.task.asking == task.INSTRUCTION)


def abstract(
    backbone: Generator, d_a: Sequence[Problem], d_b: Sequence[Problem], cap: int,
    switches: Switches = _PAPERS, seed: int = 0,
) -> list[Trace]:  # fmt: skip
    """Eqs. 2 to 4: every tier for D_B, and for D_A the Ultra-Concise tier, which seeds the generator.

    A problem without a reference solution uses the shortest correct trace of the other tiers instead.
    So does every problem in the answer-blind form, since a reference gives the answer away.
    """

    def rank(trace: Trace) -> tuple[bool, bool, int]:
        return not trace.usable, switches.check_steps and bool(false_steps(trace.text)), trace.tokens

    def best(wanted: list[tuple[Problem, str]]) -> list[Trace]:
        """The greedy trace or, with `best_of`, the shortest correct one of it and the samples."""
        seeds = [None, *(seed * 1000 + number for number in range(1, switches.best_of))]
        jobs = [
            Job(p, t, prompt(backbone.chat, p, t, switches.answer_blind), cap, seed=s) for p, t in wanted for s in seeds
        ]
        traces = graded(write(backbone, "HRA", jobs))
        return [min(traces[at : at + len(seeds)], key=rank) for at in range(0, len(traces), len(seeds))]

    referenced = [problem for problem in (*d_a, *d_b) if problem.reference and not switches.answer_blind]
    ids = {problem.id for problem in referenced}
    in_full = [*d_b, *(problem for problem in d_a if problem.id not in ids)]
    base = [(problem, tier) for problem in in_full for tier in TIERS if tier != ULTRA_CONCISE]
    traces = best(base + [(problem, ULTRA_CONCISE) for problem in referenced])

    shortest = {trace.id: trace.output for trace in sorted(usable(traces), key=rank, reverse=True)}
    others = [replace(p, reference=shortest[p.id]) for p in in_full if p.id not in ids and p.id in shortest]
    traces += best([(problem, ULTRA_CONCISE) for problem in others])
    report_yield("HRA's answer filter", traces, "raise hra_cap or dataset.train_size, or use a stronger backbone")
    return traces


def shortest_tier(traces: Sequence[Trace]) -> list[Trace]:
    return [trace for trace in traces if trace.variant == ULTRA_CONCISE]
