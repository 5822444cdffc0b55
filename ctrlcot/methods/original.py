"""Original (§4.1): the backbone with the plain prompt."""

from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import plain
from ctrlcot.store.records import Trace


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return plain(model, "Original", lab.problems("test"), lab.params.cap)
