"""A control: the backbone with the Chain-of-Draft prompt."""

from ctrlcot.core import prompts
from ctrlcot.core.records import NO_STRENGTH
from ctrlcot.method.traces import Job, write
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap = stage.params.cap
    jobs = [Job(p, NO_STRENGTH, prompts.chain_of_draft(p.question), cap) for p in stage.problems("test")]
    stage.save("traces.jsonl", write(generator(stage, cap), "Chain of Draft", jobs))
