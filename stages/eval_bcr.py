"""Run the Budget-Controlled Reasoner on the test set, calibrating any budget that is not given."""

from statistics import fmean

from ctrlcot.core.config import STRENGTHS
from ctrlcot.core.console import say
from ctrlcot.method.bcr import calibrate, reason
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params = stage.params
    reasoner = generator(stage, params.cap, "train_bcr")
    names = [name for name in STRENGTHS if name in params.strengths or name in params.budgets]
    given = {name: budget for name, budget in params.budgets.items() if budget != "auto"}
    original = fmean(trace.tokens for trace in stage.traces("own_traces", "validation.jsonl"))
    lengths = {name: STRENGTHS[name] * original for name in names if name not in given}
    budgets = given | calibrate(reasoner, stage.problems("validation"), lengths, params.bfr_budgets, params.cap)
    for name, length in lengths.items():
        say(f"{name}: a budget of {budgets[name]} comes nearest to {length:.0f} tokens on the validation slice")
    traces = reason(reasoner, stage.problems("test"), {name: budgets[name] for name in names}, params.cap)
    stage.save("traces.jsonl", traces)
