"""Table 1: every method at each strength."""

from ctrlcot.report import tables
from stages.harness.stage import Stage
from stages.reporting import by_run, publish, scored


def run(stage: Stage) -> None:
    scores = {run: scored(stage, traces) for run, traces in by_run(stage, "grade").items()}
    main = tables.results("Table 1: accuracy and length", 1, stage.experiment, scores)
    publish(stage, [main, tables.against_tokenskip(scores)], scores)
