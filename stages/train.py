"""Train a LoRA adapter on the examples of the stage before."""

import shutil

from ctrlcot.core import records
from ctrlcot.core.chat import Chat
from ctrlcot.training.adapters import train_adapter
from stages.harness.stage import Stage

EXAMPLES = {
    "train_mcg": "prune",
    "train_bcr": "pool",
    "train_bfr": "bfr_data",
    "train_tokenskip": "tokenskip_data",
}


def run(stage: Stage) -> None:
    params = stage.params
    examples = records.load(stage.input(EXAMPLES[stage.name], "examples.jsonl"), records.Example)
    trained = train_adapter(
        Chat(stage.model()), examples, params.recipe, params.decoding.dtype, params.seed,
        stage.resources, stage.cache, stage.name,
    )  # fmt: skip
    shutil.copytree(trained.adapter, stage.out / "adapter")
    stage.about["work"] = {"samples": trained.samples, **trained.work}
