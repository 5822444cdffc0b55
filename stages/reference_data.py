"""A control: the reference solutions, as a training set."""

from ctrlcot.method.controls import reference_examples
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    stage.save("examples.jsonl", reference_examples(stage.problems("a") + stage.problems("b")))
