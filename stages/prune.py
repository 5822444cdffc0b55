"""Prune the seed traces at every ratio, as the multi-ratio generator's training set."""

from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.console import report_filter
from ctrlcot.core.models import Model
from ctrlcot.core.project import LPD
from ctrlcot.core.prompts import ULTRA_CONCISE
from ctrlcot.method.dag import generator_examples, prune_seeds
from ctrlcot.method.traces import sound, usable
from ctrlcot.pruning.pruner import Pruner
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    without, switches = stage.variant.without, stage.variant.switches
    # Without DAG there is no generator, and D_B's own pruned traces go straight to the pool.
    problems = stage.problems("b" if without == "dag" else "a")
    if without == "hra":
        seeds = usable(stage.traces("own_traces"), problems)
    else:
        seeds = [trace for trace in usable(stage.traces("hra"), problems) if trace.variant == ULTRA_CONCISE]
    remedy = "no problem has a correct trace to prune; raise dataset.train_size, or use a stronger backbone"
    report_filter("The seed filter", len(seeds), len(problems), remedy)
    seeds = sound(seeds) if switches.check_steps else seeds
    if without == "lpd":
        model = stage.model("stock_pruner", LPD)
    else:
        model = Model(str(stage.input("train_pruner", "model", LPD)))
    pruner = Pruner(model, stage.cache, switches.formula_safe)
    pruned = prune_seeds(pruner.prune, seeds, stage.params.ratios, Vocabulary(stage.model()))
    stage.save("traces.jsonl", pruned)
    stage.save("examples.jsonl", generator_examples(pruned))
