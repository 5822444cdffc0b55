"""Run the Budget-Controlled Reasoner on the test set at every candidate budget (Figure 7)."""

from ctrlcot.method.bcr import reason
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, budgets = stage.params.cap, {str(budget): budget for budget in sorted(stage.params.bfr_budgets)}
    stage.save("traces.jsonl", reason(generator(stage, cap, "train_bcr"), stage.problems("test"), budgets, cap))
