"""FS-BoN (Munkhbat et al., 2025): training on each problem's shortest correct sample.

It takes 16 samples with the plain prompt and 16 after concise examples. `options.fs_bon_samples` changes that number.
"""

from collections.abc import Callable

from ctrlcot import task
from ctrlcot.config import OurOptions
from ctrlcot.console import report_filter
from ctrlcot.engines.generator import Generator
from ctrlcot.methods import concise_examples
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, example, graded, plain, sample_seeds, shortest, usable, write
from ctrlcot.store.records import NO_STRENGTH, Example, Trace
from ctrlcot.task import Prompt


def examples(lab: Lab) -> list[Example]:
    backbone, problems = lab.backbone(), lab.problems("a") + lab.problems("b")
    seeds = sample_seeds(lab.params.seed, OurOptions(**lab.params.options).fs_bon_samples)

    def correct(prompt: Callable[[str], Prompt], caps: dict[str, int]) -> list[Trace]:
        jobs = [
            Job(p, NO_STRENGTH, prompt(p.question), caps.get(p.id, lab.params.cap), seed=seed)
            for p in problems
            for seed in seeds
        ]
        return usable(graded(write(backbone, "FS-BoN's samples", jobs)))

    best = shortest(correct(lambda question: concise_examples.prompt(question, backbone.chat.task), {}))
    # A plain sample that is no shorter than the best one so far cannot be chosen, so it is stopped there.
    best = shortest(best + correct(task.plain, {trace.id: trace.total_tokens for trace in best}))
    remedy = "no problem has a correct sample; raise cap or dataset.train_size, or use a stronger backbone"
    report_filter("FS-BoN's answer filter", len(best), len(problems), remedy)
    return [example(trace, task.plain(trace.question)) for trace in best]


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return plain(model, "FS-BoN", lab.problems("test"), lab.params.cap)
