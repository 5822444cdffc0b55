"""Every method on the test sets that its run was not trained for."""

from ctrlcot.report import tables
from stages.harness.stage import Stage
from stages.reporting import by_variant, publish, scored


def run(stage: Stage) -> None:
    scores = {
        f"{run} on {name}": scored(stage, traces)
        for run in stage.experiment.runs
        for name, traces in by_variant(stage, "transfer", run).items()
    }
    table = tables.results("Other test sets", None, stage.experiment, scores)
    table.notes = table.notes if scores else ["No run's data set lists other_tests."]
    publish(stage, [table], scores)
