"""A control: the Budget-Controlled Reasoner, trained on the four tiers with no pruned traces."""

from ctrlcot.engines.generator import Generator
from ctrlcot.methods.kit.lab import Lab
from ctrlcot.methods.kit.traces import usable
from ctrlcot.methods.paper import bcr
from ctrlcot.store.records import Example, Trace


def examples(lab: Lab) -> list[Example]:
    return bcr.pool(usable(lab.traces("hra"), lab.problems("b")), lab.vocabulary)


def answer(lab: Lab, model: Generator) -> list[Trace]:
    return bcr.answer(lab, model, "HRA alone")
