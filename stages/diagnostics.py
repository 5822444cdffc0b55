"""Tables that the paper lacks: budget fit, filter yields, what the pruner keeps, and recovery."""

from ctrlcot.report import diagnostics
from ctrlcot.report.tables import about
from stages.harness.stage import Stage
from stages.reporting import by_run, publish


def run(stage: Stage) -> None:
    filtered = [by_run(stage, source) for source in ("hra", "dag", "own_traces")]
    tables = [
        diagnostics.budget_fit(by_run(stage, "spectrum")),
        diagnostics.yields({run: [t for source in filtered for t in source[run]] for run in stage.experiment.runs}),
        diagnostics.retention(by_run(stage, "retention")),
        diagnostics.recovery(by_run(stage, "recover")),
    ]
    tables[0].notes[:0] = about(stage.experiment)
    publish(stage, tables)
