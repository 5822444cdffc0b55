"""Table 2: the ablations, at the run's highest strength."""

from ctrlcot.report import tables
from stages.harness.stage import Stage
from stages.reporting import by_run, by_variant, publish, scored


def run(stage: Stage) -> None:
    scores = {}
    for run, main in by_run(stage, "grade").items():
        if arms := {f"w/o {name[3:].upper()}": own for name, own in by_variant(stage, "ablations", run).items()}:
            strength = stage.experiment.runs[run].strongest
            scores[run] = {
                name: {strength: scored(stage, traces, main)["CtrlCoT"][strength]}
                for name, traces in (arms | {"CtrlCoT": main}).items()
            }
    publish(stage, [tables.results("Table 2: ablations", 2, stage.experiment, scores)], scores)
