"""A control: the backbone after three worked examples that take one sentence for each step. The examples are ours."""

from ctrlcot import task
from ctrlcot.config import Task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.store.records import NO_STRENGTH, Trace
from ctrlcot.task import Prompt

EXAMPLES = [
    (
        "A baker fills 7 trays with 12 rolls each, and sells 59 rolls. How many rolls are left?",
        "The baker makes 7 * 12 = 84 rolls.\nAfter the sales, 84 - 59 = 25 are left.",
        "25",
    ),
    (
        "Mira cycles 18 km on Monday and half as far on Tuesday. At 9 km an hour, how many hours does she cycle?",
        "On Tuesday she cycles 18 / 2 = 9 km.\nIn all that is 18 + 9 = 27 km.\nIt takes 27 / 9 = 3 hours.",
        "3",
    ),
    (
        "A lamp costs $40 and a rug costs $25 more. With 20% off, what do both cost together?",
        "The rug costs 40 + 25 = $65.\nBoth cost 40 + 65 = $105.\nWith 20% off, that is 105 * 0.8 = $84.",
        "84",
    ),
]


def prompt(question: str, given: Task) -> Prompt:
    return task.after_examples(task.INSTRUCTION, EXAMPLES, question, given.answer_line)


def answer(lab: Lab, model: Generator) -> list[Trace]:
    jobs = [Job(p, NO_STRENGTH, prompt(p.question, model.chat.task), lab.params.cap) for p in lab.problems("test")]
    return write(model, "Concise examples", jobs)
