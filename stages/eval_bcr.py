"""Run the Budget-Controlled Reasoner on the test set, calibrating any budget that is not given."""

from ctrlcot.method.bcr import reason
from ctrlcot.method.calibration import Calibration, wanted_lengths
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params = stage.params
    reasoner = generator(stage, params.cap, "train_bcr")
    budgets = wanted_lengths(params.strengths, params.budgets, stage.traces("own_traces", "validation.jsonl"))
    given = {str(name) for name, budget in params.budgets.items() if budget != "auto"}
    if lengths := {name: length for name, length in budgets.items() if name not in given}:
        calibration = Calibration().measured(reasoner, stage.problems("validation"), params.bfr_budgets, params.cap)
        calibration.report(lengths)
        budgets |= {name: int(calibration.tag_for(length)) for name, length in lengths.items()}
    stage.save("traces.jsonl", reason(reasoner, stage.problems("test"), budgets, params.cap))
