"""Prune the validation slice's traces with the stock pruner and with the distilled one."""

from dataclasses import replace

from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.models import Model
from ctrlcot.core.project import LPD
from ctrlcot.method.dag import prune_seeds
from ctrlcot.pruning.pruner import Pruner
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    traces, ratios = stage.traces("own_traces", "validation.jsonl"), sorted({*stage.params.ratios, 1.0})
    backbone, distilled = Vocabulary(stage.model()), Model(str(stage.input("train_pruner", "model", LPD)))
    pruned = [
        replace(trace, method=when)
        for when, model in {"before LPD": stage.model("stock_pruner", LPD), "after LPD": distilled}.items()
        for trace in prune_seeds(Pruner(model, stage.cache).prune, traces, ratios, backbone)
    ]
    stage.save("traces.jsonl", pruned)
