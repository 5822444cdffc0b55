"""A control: the backbone with its plain prompt, under ctrlcot-plus's hard limits."""

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job
from ctrlcot.store.records import Trace


def answer(lab: Lab, model: Generator) -> list[Trace]:
    cap, test, lengths = lab.params.cap, lab.problems("test"), lab.lengths(lab.params.lengths)
    jobs = [Job(p, name, task.plain(p.question), cap, limit) for name, limit in lengths.items() for p in test]
    return write_within(model, "Original, hard limit", jobs, [lengths[job.variant] for job in jobs])
