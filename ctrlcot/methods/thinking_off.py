"""A control for a thinking model: the backbone with its thinking switched off."""

from ctrlcot.console import NoSamples
from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import plain
from ctrlcot.store.records import THINKING_OFF, Trace


def answer(lab: Lab, model: Generator) -> list[Trace]:
    if not model.chat.thinks:
        raise NoSamples("The backbone does not think in this task, so it would be Original again")
    return plain(model, THINKING_OFF, lab.problems("test"), lab.params.cap, may_think=False)
