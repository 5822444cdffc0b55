"""Mean and spread over training seeds, for the runs that list more than one."""

from ctrlcot.report import tables
from stages.harness.stage import Stage
from stages.reporting import by_run, by_variant, publish, scored


def run(stage: Stage) -> None:
    spreads = {
        run: tables.over_seeds([scored(stage, traces, main) for traces in (main, *others.values())])
        for run, main in by_run(stage, "grade").items()
        if (others := by_variant(stage, "seeds", run))
    }
    publish(stage, [tables.seeds_table(stage.experiment, spreads)], spreads)
