"""A control: the backbone with the prompt of Chain of Draft (Xu et al., 2025)."""

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.store.records import NO_STRENGTH, Trace


def answer(lab: Lab, model: Generator) -> list[Trace]:
    jobs = [Job(p, NO_STRENGTH, task.chain_of_draft(p.question), lab.params.cap) for p in lab.problems("test")]
    return write(model, "Chain of Draft", jobs)
