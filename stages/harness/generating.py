"""Opening a stage's generator."""

from pathlib import Path

from ctrlcot.core.chat import Chat
from ctrlcot.engines.generator import Generator
from stages.harness.stage import Stage


def generator(stage: Stage, longest: int, trained_by: str | None = None) -> Generator:
    """The backbone, with the adapter of the stage `trained_by` if one is named."""
    adapter: Path | None = stage.input(trained_by, "adapter") if trained_by else None
    opened = Generator.open(Chat(stage.model()), adapter, stage.params.decoding, stage.resources, longest, stage.cache)
    stage.about["work"] = opened.work
    return opened
