"""Pin the stock LLMLingua-2 model."""

from stages.harness.pinning import pin
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    pin(stage, stage.lpd.pruner)
