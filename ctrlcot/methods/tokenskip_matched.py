"""A control: TokenSkip with as many samples as CtrlCoT's pool."""

from ctrlcot import task
from ctrlcot.engines.generator import Generator
from ctrlcot.methods import tokenskip
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import at_strengths
from ctrlcot.store.records import Example, Trace


def examples(lab: Lab) -> list[Example]:
    return tokenskip.examples(lab, len(lab.examples("pool")))


def answer(lab: Lab, model: Generator) -> list[Trace]:
    test, params = lab.problems("test"), lab.params
    return at_strengths(model, "TokenSkip, BCR's samples", task.tokenskip, test, params.strengths, params.cap)
