"""LC-Prompt (§4.1): the backbone, asked to use fewer words."""

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import at_strengths
from ctrlcot.store.records import Trace


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return at_strengths(model, "LC-Prompt", task.lc_prompt, lab.problems("test"), lab.params.strengths, lab.params.cap)
