"""The budget-tagged pool and the Budget-Controlled Reasoner (§3.5)."""

from collections.abc import Mapping, Sequence

from ctrlcot.core import prompts
from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.console import report_filter
from ctrlcot.core.records import Example, Problem, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.method.traces import Job, example, write


def distinct(traces: Sequence[Trace]) -> list[Trace]:
    kept = {(trace.id, prompts.reasoning(trace.output)): trace for trace in traces}
    report_filter("The pool's duplicate filter", len(kept), len(traces), "raise dataset.train_size")
    return list(kept.values())


def pool(correct: Sequence[Trace], backbone: Vocabulary) -> list[Example]:
    """Eqs. 9 and 10: each distinct one of D_B's correct traces, tagged with its own length b(r)."""
    return [
        example(trace, prompts.with_budget(trace.question, backbone.count(prompts.reasoning(trace.output))))
        for trace in distinct(correct)
    ]


def reason(reasoner: Generator, problems: Sequence[Problem], budgets: Mapping[str, int], cap: int) -> list[Trace]:
    """Eq. 12: every problem under every named budget."""
    jobs = [
        Job(problem, name, prompts.with_budget(problem.question, budget), cap, budget)
        for name, budget in budgets.items()
        for problem in problems
    ]
    return write(reasoner, "CtrlCoT", jobs)
