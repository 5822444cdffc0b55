"""Compress the backbone's own correct traces with stock LLMLingua-2, as TokenSkip does."""

from functools import partial

from ctrlcot.core.chat import Vocabulary
from ctrlcot.core.project import LPD
from ctrlcot.method.baselines import tokenskip_examples
from ctrlcot.method.traces import usable
from ctrlcot.pruning.stock import compress
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    params, stock = stage.params, stage.model("stock_pruner", LPD)
    llmlingua = partial(
        compress, stock, backbone=Vocabulary(stage.model()), options=params.llmlingua, cache=stage.cache
    )
    own = usable(stage.traces("own_traces"))
    count = stage.input("pool", "examples.jsonl").read_bytes().count(b"\n") if stage.variant.as_many_as_bcr else None
    stage.save("examples.jsonl", tokenskip_examples(llmlingua, own, params.tokenskip_ratios, params.seed, count))
