"""Write the four tiers of abstraction, and grade them."""

from ctrlcot.method.hra import abstract
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap = stage.params.hra_cap
    stage.save("traces.jsonl", abstract(generator(stage, cap), stage.problems("a"), stage.problems("b"), cap))
