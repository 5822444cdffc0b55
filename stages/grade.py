"""Give every test output its verdict."""

from ctrlcot.method.traces import graded
from stages.harness.stage import Stage
from stages.harness.variants import EVALUATIONS


def run(stage: Stage) -> None:
    steps = stage.variant.steps or EVALUATIONS
    stage.save(
        "traces.jsonl",
        graded([trace for name in EVALUATIONS if name in steps for trace in stage.traces(name)]),
    )
