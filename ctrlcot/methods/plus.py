"""ctrlcot-plus: training on the model's own concise traces, with the budget as a ceiling. See docs/plus.md."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import median_low

from ctrlcot import task
from ctrlcot.config import OurOptions
from ctrlcot.engines.generator import Generator
from ctrlcot.methods import concise_examples
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.tidy import tidied, workings
from ctrlcot.methods.kit.traces import Job, example, graded, report_yield, sample_seeds, shortest, sound, usable, write
from ctrlcot.model.chat import Chat
from ctrlcot.store.project import CALIBRATION
from ctrlcot.store.records import NO_STRENGTH, PLUS, PLUS_UNLIMITED, Example, Trace


def pool(traces: Sequence[Trace]) -> list[Example]:
    """Each problem's shortest sound trace, tidied, and for every second problem its working as well."""
    kept = shortest(sound(usable(traces)))
    texts = tidied(kept)
    whole = [example(trace, task.plain(trace.question), text) for trace, text in zip(kept, texts, strict=True)]
    brief = zip(kept[::2], workings(kept[::2], texts[::2]), strict=True)
    return whole + [example(trace, task.only_equations(trace.question), text) for trace, text in brief if text]


def forms(examples: Sequence[Example], chat: Chat) -> Calibration:
    """The working is asked for under a budget that would cut off most whole traces, if any working was learnt."""
    whole = [chat.count(chat.task.answer_line.reasoning(own.target)) for own in examples if not own.prompt.tag]
    return Calibration("form", working_below=median_low(whole) if len(whole) < len(examples) else 0)


def examples(lab: Lab) -> list[Example]:
    backbone, params = lab.backbone(), lab.params
    seeds = [None, *sample_seeds(params.seed, OurOptions(**params.options).plus_samples)]
    jobs = [
        Job(p, NO_STRENGTH, replace(prompt, may_think=False), params.cap, seed=seed)
        for p in lab.problems("a") + lab.problems("b")
        for prompt in [concise_examples.prompt(p.question, backbone.chat.task)]
        for seed in seeds
    ]
    traces = graded(write(backbone, "ctrlcot-plus's traces", jobs))
    if backbone.chat.thinks:  # What it solves only by thinking is kept at the length that takes.
        solved = {trace.id for trace in usable(traces)}
        traces += [trace for trace in lab.traces("own_traces") if trace.id not in solved]
    report_yield("ctrlcot-plus's answer filter", traces, "raise cap or dataset.train_size, or use a stronger backbone")
    return pool(traces)


def train(lab: Lab, examples: Sequence[Example]) -> Generator:
    lab.note(CALIBRATION, asdict(forms(examples, lab.vocabulary)))
    return lab.train(examples, **OurOptions(**lab.params.options).plus_recipe)


def answer(lab: Lab, model: Generator) -> list[Trace]:
    """Each budget's prompt alone, and under the hard limit."""
    asking = forms(lab.examples(), lab.vocabulary)
    jobs = [
        Job(problem, name, asking.prompt(problem.question, length), lab.params.cap, length)
        for name, length in lab.lengths(lab.params.lengths).items()
        for problem in lab.problems("test")
    ]
    return write(model, PLUS_UNLIMITED, jobs) + write_within(model, PLUS, jobs, [job.budget or 0 for job in jobs])
