"""Run the multi-ratio generator on D_B at every ratio, and grade its traces."""

from ctrlcot.method.dag import align
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap = stage.params.cap
    stage.save(
        "traces.jsonl",
        align(generator(stage, cap, "train_mcg"), stage.problems("b"), stage.params.ratios, cap),
    )
