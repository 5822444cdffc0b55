"""Pinning a model that the params name, for later stages to read."""

from pathlib import Path

from ctrlcot.core.config import ModelSource
from ctrlcot.core.models import Model
from ctrlcot.core.project import write_model
from stages.harness.stage import Stage


def pin(stage: Stage, source: ModelSource) -> Model:
    model = Model(source.model, source.revision)
    if model.on_disk:
        stage.watch(Path(model.name))
    write_model(stage.out / "model.json", model)
    stage.about["models"] = {model.name: model.fingerprint}
    return model
