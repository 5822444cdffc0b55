"""CoT recovery (Appendix D)."""

from collections.abc import Sequence

from ctrlcot.core import prompts
from ctrlcot.core.records import NO_STRENGTH, Problem, Trace
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.extract import extract_answer
from ctrlcot.method.traces import Job, graded, write


def recover(
    backbone: Generator, questions: Sequence[str], compressed: Sequence[str], cap: int, variant: str = NO_STRENGTH
) -> list[Trace]:
    """Expand compressed traces. Each is graded against its compressed form's answer, right or not."""
    jobs = [
        Job(Problem(str(number), question, extract_answer(text) or ""), variant, prompts.recovery(question, text), cap)
        for number, (question, text) in enumerate(zip(questions, compressed, strict=True))
    ]
    return graded(write(backbone, "Recovery", jobs))
