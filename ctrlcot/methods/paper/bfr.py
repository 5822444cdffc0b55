"""The Budget-Free Reasoner (§3.5)."""

from collections.abc import Sequence

from ctrlcot import task
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, example, graded, plain, usable, write
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem

# Room for an answer that is right but written at greater length than the gold one.
_ANSWER_SLACK = 16


def shortest_correct(reasoner: Generator, d_a: Sequence[Problem], budgets: Sequence[int], cap: int) -> list[Trace]:
    """Eq. 13: for each problem, the shortest correct trace over the candidate budgets.

    Budgets are tried in rising order, and a candidate stops once it is too long to win.
    """
    best: dict[str, Trace] = {}

    def limit(problem: Problem) -> int:
        if problem.id not in best:
            return cap
        answer_line = len(reasoner.chat.start_ids(best[problem.id].answer_line.target("", problem.gold)))
        return min(cap, best[problem.id].tokens + answer_line + _ANSWER_SLACK)

    for budget in sorted(budgets):
        jobs = [Job(p, str(budget), task.with_budget(p.question, budget), limit(p), budget) for p in d_a]
        for trace in usable(graded(write(reasoner, f"BFR search at {budget}", jobs))):
            if trace.id not in best or trace.tokens < best[trace.id].tokens:
                best[trace.id] = trace
    remedy = "the reasoner solved no problem of D_A; raise dataset.train_size or cap, or use a stronger backbone"
    report_filter("BFR's answer filter", len(best), len(d_a), remedy)
    return [best[problem.id] for problem in d_a if problem.id in best]


def examples(lab: Lab, reasoner: Generator) -> list[Example]:
    """D_BFR: the same prompt as Original's, with no budget."""
    shortest = shortest_correct(reasoner, lab.problems("a"), lab.params.bfr_budgets, lab.params.cap)
    return [example(trace, task.plain(trace.question)) for trace in shortest]


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return plain(model, "BFR", lab.problems("test"), lab.params.cap)
