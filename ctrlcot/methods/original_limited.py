"""A control: Original's outputs, under ctrlcot-plus's hard limits."""

from dataclasses import replace

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.limits import closed_at
from ctrlcot.methods.kit.traces import Job
from ctrlcot.store.records import Trace

ROW = "Original, hard limit"


def answer(lab: Lab, model: Generator) -> list[Trace]:
    cap, test, lengths = lab.params.cap, lab.problems("test"), lab.lengths(lab.params.lengths)
    original = {trace.id: trace for trace in lab.original()}
    jobs = [Job(p, name, task.plain(p.question), cap, limit) for name, limit in lengths.items() for p in test]
    outputs = [replace(original[job.problem.id], method=ROW, variant=job.variant, budget=job.budget) for job in jobs]
    return closed_at(model, ROW, jobs, [lengths[job.variant] for job in jobs], outputs)
