"""ctrlcot-plus: training on the model's own concise traces, with the budget as a ceiling. See docs/plus.md."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from ctrlcot.engines.generator import Generator
from ctrlcot.methods import concise_examples
from ctrlcot.methods.kit.ceilings import taught, under_ceilings
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.tidy import tidied, workings
from ctrlcot.methods.kit.traces import Job, graded, report_yield, shortest, sound, usable, write
from ctrlcot.model.chat import Vocabulary
from ctrlcot.store.project import CALIBRATION
from ctrlcot.store.records import NO_STRENGTH, PLUS, PLUS_UNLIMITED, Example, Trace


def pool(traces: Sequence[Trace], backbone: Vocabulary, seed: int) -> list[Example]:
    """Each problem's shortest sound trace: tidied, under a ceiling that it fits, and its working under a lower one."""
    kept = shortest(sound(usable(traces)))
    texts = tidied(kept)
    return under_ceilings(kept, list(zip(texts, workings(kept, texts), strict=True)), backbone, seed)


def examples(lab: Lab) -> list[Example]:
    backbone, problems = lab.backbone(), lab.problems("a") + lab.problems("b")
    prompts = [replace(concise_examples.prompt(p.question, backbone.chat.task), may_think=False) for p in problems]
    jobs = [Job(p, NO_STRENGTH, prompt, lab.params.cap) for p, prompt in zip(problems, prompts, strict=True)]
    traces = graded(write(backbone, "ctrlcot-plus's traces", jobs))
    if backbone.chat.thinks:  # What it solves only by thinking is kept at the length that takes.
        solved = {trace.id for trace in usable(traces)}
        traces += [trace for trace in lab.traces("own_traces") if trace.id not in solved]
    report_yield("ctrlcot-plus's answer filter", traces, "raise cap or dataset.train_size, or use a stronger backbone")
    return pool(traces, lab.vocabulary, lab.params.seed)


def train(lab: Lab, examples: Sequence[Example]) -> Generator:
    lab.note(CALIBRATION, asdict(taught(examples)))
    return lab.train(examples, **lab.params.options.get("plus_recipe", {}))


def answer(lab: Lab, model: Generator) -> list[Trace]:
    """Each length as a ceiling: only asked for, and under the hard limit."""
    ceilings = taught(lab.examples())
    jobs = [
        Job(problem, name, ceilings.prompt(problem.question, length), lab.params.cap, length)
        for name, length in lab.lengths(lab.params.lengths).items()
        for problem in lab.problems("test")
    ]
    return write(model, PLUS_UNLIMITED, jobs) + write_within(model, PLUS, jobs, [job.budget or 0 for job in jobs])
