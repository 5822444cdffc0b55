"""CoT recovery (Appendix D)."""

from collections.abc import Sequence
from dataclasses import replace

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.extract import extract_answer
from ctrlcot.methods.kit.traces import Job, graded, write
from ctrlcot.store.records import NO_STRENGTH, Trace
from ctrlcot.task import Problem


def recover(
    backbone: Generator, questions: Sequence[str], compressed: Sequence[str], cap: int, variant: str = NO_STRENGTH
) -> list[Trace]:
    """Expand compressed traces. Each is graded against its compressed form's answer, right or not."""
    line = backbone.chat.task.answer_line
    jobs = [
        Job(
            Problem(str(number), question, extract_answer(line.boxed(text)) or ""),
            variant,
            task.recovery(question, text),
            cap,
        )
        for number, (question, text) in enumerate(zip(questions, compressed, strict=True))
    ]
    # The prompt asks for a box, whatever the task, so our own grader reads it.
    return graded([replace(trace, grader=None) for trace in write(backbone, "Recovery", jobs)])
