"""The budget-tagged pool and the Budget-Controlled Reasoner (§3.5)."""

from collections.abc import Mapping, Sequence

from ctrlcot import task
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, example, write
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.records import Example, Trace
from ctrlcot.task import Problem


def distinct(traces: Sequence[Trace]) -> list[Trace]:
    kept = {(trace.id, trace.reasoning): trace for trace in traces}
    report_filter("The pool's duplicate filter", len(kept), len(traces), "raise dataset.train_size")
    return list(kept.values())


def pool(correct: Sequence[Trace], backbone: Vocabulary) -> list[Example]:
    """Eqs. 9 and 10: each distinct one of D_B's correct traces, tagged with its own length b(r)."""
    return [
        example(trace, task.with_budget(trace.question, backbone.count(trace.reasoning))) for trace in distinct(correct)
    ]


def reason(
    reasoner: Generator, problems: Sequence[Problem], budgets: Mapping[str, int], cap: int, row: str = "CtrlCoT"
) -> list[Trace]:
    """Eq. 12: every problem under every named budget."""
    jobs = [
        Job(problem, name, task.with_budget(problem.question, budget), cap, budget)
        for name, budget in budgets.items()
        for problem in problems
    ]
    return write(reasoner, row, jobs)


def answer(lab: Lab, reasoner: Generator, row: str = "CtrlCoT") -> list[Trace]:
    """The test set at each strength. A budget that is not given is calibrated on the validation slice."""
    params = lab.params
    budgets = lab.lengths(params.budgets)
    given = {str(name) for name, budget in params.budgets.items() if budget != "auto"}
    if lengths := {name: length for name, length in budgets.items() if name not in given}:
        calibration = Calibration().measured(reasoner, lab.problems("validation"), params.bfr_budgets, params.cap)
        calibration.report(lengths)
        budgets |= {name: calibration.tag_for(length) for name, length in lengths.items()}
    return reason(reasoner, lab.problems("test"), budgets, params.cap, row)
