"""Find the shortest correct trace of each problem of D_A."""

from ctrlcot.method import bfr
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, budgets = stage.params.cap, stage.params.bfr_budgets
    shortest = bfr.shortest_correct(generator(stage, cap, "train_bcr"), stage.problems("a"), budgets, cap)
    stage.save("traces.jsonl", shortest)
    stage.save("examples.jsonl", bfr.examples(shortest))
