"""FS-BoN (Munkhbat et al., 2025): training on each problem's shortest correct sample.

It takes 16 samples with the plain prompt and 16 after concise examples. `options.fs_bon_samples` changes that number.
"""

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods import concise_examples
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, example, graded, plain, report_yield, usable, write
from ctrlcot.store.records import Example, Trace


def examples(lab: Lab) -> list[Example]:
    backbone, count = lab.backbone(), lab.params.options.get("fs_bon_samples", 16)
    jobs = [
        Job(p, kind, prompt, lab.params.cap, seed=lab.params.seed * 1000 + number)
        for p in lab.problems("a") + lab.problems("b")
        for kind, prompt in [
            ("plain", task.plain(p.question)),
            ("after examples", concise_examples.prompt(p.question, backbone.chat.task)),
        ]
        for number in range(count)
    ]
    samples = graded(write(backbone, "FS-BoN's samples", jobs))
    report_yield("FS-BoN's answer filter", samples, "raise cap or dataset.train_size, or use a stronger backbone")
    shortest = {trace.id: trace for trace in sorted(usable(samples), key=lambda trace: -trace.tokens)}
    return [example(trace, task.plain(trace.question)) for _, trace in sorted(shortest.items())]


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return plain(model, "FS-BoN", lab.problems("test"), lab.params.cap)
