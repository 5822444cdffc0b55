"""A control: plain SFT on the data set's own solutions."""

from ctrlcot import task
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import plain
from ctrlcot.store.records import Example, Trace


def examples(lab: Lab) -> list[Example]:
    problems = lab.problems("a") + lab.problems("b")
    solved = [problem for problem in problems if problem.reference]
    remedy = "the data set has no reference solutions"
    report_filter("The reference filter", len(solved), len(problems), remedy)
    line = lab.vocabulary.task.answer_line
    return [Example(p.id, task.plain(p.question), line.target(p.reference, p.gold)) for p in solved]


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return plain(model, "SFT on references", lab.problems("test"), lab.params.cap)
