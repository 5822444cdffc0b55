"""A control: the backbone with its plain prompt, under ctrlcot-plus's hard limits."""

from ctrlcot.core import prompts
from ctrlcot.method.calibration import wanted_lengths
from ctrlcot.method.limits import write_within
from ctrlcot.method.traces import Job
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params, test = stage.params, stage.problems("test")
    lengths = wanted_lengths(params.strengths, params.lengths, stage.traces("own_traces", "validation.jsonl"))
    jobs = [Job(p, name, prompts.plain(p.question), params.cap, limit) for name, limit in lengths.items() for p in test]
    limits = [lengths[job.variant] for job in jobs]
    stage.save("traces.jsonl", write_within(generator(stage, params.cap), "Original", jobs, limits))
