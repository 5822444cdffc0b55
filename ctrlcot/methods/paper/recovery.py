"""CoT recovery (Appendix D)."""

from collections.abc import Sequence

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
    jobs = [
        Job(Problem(str(number), question, extract_answer(text) or ""), variant, task.recovery(question, text), cap)
        for number, (question, text) in enumerate(zip(questions, compressed, strict=True))
    ]
    return graded(write(backbone, "Recovery", jobs))
