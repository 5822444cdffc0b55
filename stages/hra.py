"""Write the four tiers of abstraction, and grade them."""

from ctrlcot.method.hra import abstract
from stages.harness.generating import generator
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    cap, switches = stage.params.hra_cap, stage.variant.switches
    seed = stage.params.seed if switches.best_of > 1 else 0
    traces = abstract(generator(stage, cap), stage.problems("a"), stage.problems("b"), cap, switches, seed)
    stage.save("traces.jsonl", traces)
