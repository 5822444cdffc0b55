"""Pool D_B's correct traces of both kinds, and tag each with its budget."""

from ctrlcot.core.chat import Vocabulary
from ctrlcot.method.bcr import pool
from stages.harness.stage import Stage


def run(stage: Stage) -> None:
    semantic = stage.traces("own_traces" if stage.variant.without == "hra" else "hra")
    token_level = stage.traces("prune" if stage.variant.without == "dag" else "dag")
    stage.save("examples.jsonl", pool(semantic + token_level, stage.problems("b"), Vocabulary(stage.model())))
