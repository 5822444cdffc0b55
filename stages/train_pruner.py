"""Fine-tune LLMLingua-2 on the labels."""

import shutil

from ctrlcot.core import records
from ctrlcot.pruning.distil import distil
from ctrlcot.pruning.labels import Labelled
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    rows = records.load(stage.input("labels", "labels.jsonl"), Labelled)
    lpd = stage.lpd
    trained = distil(stage.model("stock_pruner"), rows, lpd.schedule, lpd.seed, stage.resources, stage.cache)
    shutil.copytree(trained, stage.out / "model")
