"""Run the Budget-Free Reasoner on the test set."""

from ctrlcot.method.baselines import plain
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap = stage.params.cap
    stage.save("traces.jsonl", plain(generator(stage, cap, "train_bfr"), "BFR", stage.problems("test"), cap))
