"""Pool D_B's correct traces of both kinds, and tag each with its budget."""

from ctrlcot.core.chat import Vocabulary
from ctrlcot.method.bcr import pool
from ctrlcot.method.traces import usable
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    without, d_b = stage.variant.without, stage.problems("b")
    traces = stage.traces("own_traces" if without == "hra" else "hra")
    traces += [] if without == "pruning" else stage.traces("prune" if without == "dag" else "dag")
    stage.save("examples.jsonl", pool(usable(traces, d_b), Vocabulary(stage.model())))
