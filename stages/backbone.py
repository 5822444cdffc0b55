"""Pin the backbone to its exact weights, and check that this machine can hold it."""

from ctrlcot.core.fit import require_room
from stages.harness.pinning import pin
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    model, decoding = pin(stage, stage.params.backbone), stage.params.decoding
    # Under a launcher, the model runs on another machine.
    if not stage.resources.launcher:
        require_room(model, decoding.dtype)
