"""Trials towards the study's ctrlcot-plus, on the validation rows. Usage: trials.py NAME..."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import study

from ctrlcot import task
from ctrlcot.config import PAPERS_TASK, Resources, Task
from ctrlcot.engines.generator import Generator
from ctrlcot.grading.grader import grade
from ctrlcot.methods import concise_examples, plus
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job, example, sample_seeds, sound, usable, write
from ctrlcot.store.cache import Cache, cache_root
from ctrlcot.store.records import NO_STRENGTH, Example, Trace
from ctrlcot.task import Problem, Prompt
from ctrlcot.training.adapters import train_adapter

RUN = study.RUN
SHORT_ANSWER = Task(answer_format=task.SHORT_FORMAT)
GREEDY_CAP = 256
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z])|\n+")


def after_examples(question: str) -> Prompt:
    return concise_examples.prompt(question, PAPERS_TASK)


def without_restatement(trace: Trace) -> str:
    """The reasoning as far as its last equation, if that gives the answer. What follows only says it again."""
    text = trace.reasoning
    ending = _SENTENCE_END.search(text, text.rfind("=") + 1) if "=" in text else None
    if ending and grade([trace.gold], [text[text.rfind("=") : ending.start()]])[0].correct:
        return text[: ending.start()]
    return text


def samples(number: int = 0) -> list[Trace]:
    """After the concise examples. Number 0 is greedy, and the others are FS-BoN's first samples."""

    def written(problems: list[Problem]) -> list[Trace]:
        cap, seed = (RUN.cap, sample_seeds(RUN.seed, number)[-1]) if number else (GREEDY_CAP, None)
        jobs = [Job(p, NO_STRENGTH, after_examples(p.question), cap, seed=seed) for p in problems]
        return write(study.model(), "Concise examples", jobs)

    return study.stored("concise-examples" + f"-{number}" * bool(number), "train", written)


def _answering_briefly(trace: Trace) -> Trace:
    return replace(trace, output=trace.reasoning, answer_format=SHORT_ANSWER.answer_format)


def _trained(examples: Sequence[Example]) -> Generator:
    trained = train_adapter(
        study.chat(SHORT_ANSWER), examples, RUN.recipe, RUN.decoding.dtype, RUN.seed, Resources(), Cache(cache_root()),
        "Training",
    )  # fmt: skip
    return study.model(trained.adapter, SHORT_ANSWER)


@cache
def distilled() -> Generator:
    """The backbone, trained on its own sound traces after the concise examples."""
    kept = sound(usable(samples()))
    return _trained([example(_answering_briefly(t), task.plain(t.question), without_restatement(t)) for t in kept])


def pool() -> list[Example]:
    return plus.pool([_answering_briefly(trace) for number in range(3) for trace in samples(number)])


@cache
def two_forms() -> Generator:
    return _trained(pool())


def validate(
    method: str, model: Callable[[], Generator], prompt: Callable[[str], Prompt], limit: int | None = None
) -> None:
    def written(problems: list[Problem]) -> list[Trace]:
        jobs = [Job(p, NO_STRENGTH, prompt(p.question), RUN.cap, limit) for p in problems]
        return write_within(model(), method, jobs, [limit] * len(jobs)) if limit else write(model(), method, jobs)

    study.stored(study.name_of(method, limit), "validation", written)


TRIALS: dict[str, list[Callable[[], object]]] = {
    "original": [partial(validate, "Original", study.model, task.plain)],
    "concise-examples": [partial(validate, "Concise examples", study.model, after_examples)],
    "samples": [partial(samples, number) for number in range(3)],
    "distilled": [partial(validate, "Distilled", distilled, task.plain, limit) for limit in (None, 160, 120)],
    "tight": [partial(validate, "Tight", two_forms, task.plain, limit) for limit in (256, 192)],
}

if __name__ == "__main__":
    if not sys.argv[1:] or set(sys.argv[1:]) - set(TRIALS):
        raise SystemExit(f"name one or more of: {', '.join(TRIALS)}")
    for name in sys.argv[1:]:
        for step in TRIALS[name]:
            step()
